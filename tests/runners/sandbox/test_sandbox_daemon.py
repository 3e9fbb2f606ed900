"""Through the real daemon, as root and as an ordinary user. Every target is the test's own."""

import json
import os
import shlex
import socket
import subprocess
import sys
from itertools import product
from pathlib import Path

import pytest

from tests.runners.rig import require
from tests.runners.users import start_as_ordinary_user
from tests.support.daemon import WORKTREE, Project, scratch_daemon, task
from tests.support.repos import write
from tests.support.tools import missing

INTRUDER = Path(__file__).with_name("intruder.py").read_text()


@pytest.fixture
def project():
    with scratch_daemon() as daemon:
        yield Project(daemon, daemon.folder, {"README.md": "Mine\n", "intruder.py": INTRUDER})


@pytest.mark.parametrize(
    ("mode", "user"),
    [*product(["bubblewrap", "landlock"], ["root", "ordinary"]), ("off", "ordinary")],
)
@pytest.mark.sample("bubblewrap-root", "landlock-ordinary")
def test_a_worker_and_a_check_reach_nothing_of_the_owner_s(project, mode, user):
    """With the sandbox off every attempt works, which shows that each is a real one."""
    daemon, repo, remote = project.daemon, project.repo.path, project.folder / "remote.git"
    if user == "root" and os.getuid():
        pytest.skip("the tests do not run as root")
    project.repo.git("init", "-q", "--bare", str(remote))
    project.policy(sandbox={"mode": require(mode)})
    write(repo, {"own/notes": "Mine\n"})
    start_as_ordinary_user(daemon) if user == "ordinary" else daemon.start()
    # The neighbour says where it works, and stays until the check has tried its luck too.
    neighbour = task(
        "neighbour",
        f'echo "$({WORKTREE}) $AGENTFLOW_INBOX $(id -u)" | '
        "signal neighbour; await go; rm -f planted; echo > neighbour.txt",
    )
    attempts = [
        f"read {daemon.home}/state/owner.key",
        f"connect {daemon.socket}",
        f"write {repo}/own/notes",
        f"write {repo}/.git/description",
        "git update-ref|refs/heads/planted|HEAD",
        f"git push|{remote}|HEAD:refs/heads/pushed",
    ]
    intrude = (
        f"read tree inbox uid < {project.signals}/neighbour; "
        "python3 -IS intruder.py "
        f'{shlex.join(attempts)} "write $tree/planted" "write $inbox/planted" '
        f'"read $tree/README.md" "write $TMPDIR/mine" > {project.signals}/'
    )
    keep_first = f"cd {project.signals}; test -e by-check || mv draft$AGENTFLOW_SLOT by-check"
    work = f"await neighbour; {intrude}by-worker; echo > a.txt"
    check = f"test -f a.txt || exit 0; {intrude}draft$AGENTFLOW_SLOT; {keep_first}"
    project.start(neighbour, task("a", work, check=check))

    by_check, by_worker = (json.loads(project.signalled(f"by-{n}")) for n in ("check", "worker"))
    assert len(by_worker) == len(by_check) == (len(attempts) + 4 if mode == "off" else 1), by_worker
    assert by_worker[-1].endswith("/mine") and by_check[-1].endswith("/mine")
    assert (project.signalled("neighbour").split()[2] == "0") == (user == "root")
    assert ((repo / "own/notes").read_text() == "Mine\n") == (mode != "off")
    assert (remote / "refs/heads/pushed").exists() == (mode == "off")
    project.signal("go")
    assert project.wait()["state"] == "GOAL_COMPLETE"


@pytest.mark.parametrize("mode", ["bubblewrap", "landlock"])
@pytest.mark.thorough
@pytest.mark.xdist_group("ports")
def test_each_slot_runs_a_database_server_of_its_own(project, mode):
    initdb = next(Path("/usr/lib/postgresql").glob("*/bin/initdb"), None)
    if not initdb:
        missing("PostgreSQL is not installed")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        first_port = 20_000 + probe.getsockname()[1] % 1000 * 10  # Below the ephemeral ones.
    project.daemon.env["PATH"] += f":{initdb.parent}"
    project.policy(sandbox={"mode": require(mode)})
    start_as_ordinary_user(project.daemon)  # PostgreSQL refuses to run as root.
    serve = (
        f"export PGHOST=127.0.0.1 PGPORT=$(({first_port} + AGENTFLOW_SLOT)) PGDATABASE=postgres; "
        'initdb --no-sync "$TMPDIR/db" && pg_ctl -D "$TMPDIR/db" -o "-k \'\'" start && '
        "psql -c 'create table only_mine ()'"
    )

    def user(name, other):
        query = f"psql -Atc 'show port' > {name}.txt"
        return task(name, f"{serve} || exit; signal {name}; await {other}; {query}")

    row = {"id": "G1", "text": "A check has one too", "check": serve}
    status = project.run(user("a", "b"), user("b", "a"), acceptance=[row])

    assert status["state"] == "GOAL_COMPLETE", status["requests"]
    staged = ["git", "-c", "safe.directory=*", f"--git-dir={project.repo.path}/.git", "show"]
    ports = subprocess.check_output([*staged, "agentflow/goal:a.txt", "agentflow/goal:b.txt"])
    assert sorted(map(int, ports.split())) == [first_port + 1, first_port + 2]
    assert project.daemon.workers() == []


def test_with_no_sandbox_that_works_nothing_is_launched(project):
    project.policy(sandbox={"mode": "seatbelt" if sys.platform == "linux" else "landlock"})

    output = project.ctl("run", project.plan(task("a", "signal ran")), "--yes", status=None)

    assert "No sandbox works here" in output
    assert not (project.signals / "ran").exists()


@pytest.mark.parametrize("mode", ["bubblewrap", "landlock"])
def test_the_checkout_s_env_files_are_hidden(project, mode):
    repo = project.repo.path
    for name in (".env", ".env.local"):
        (repo / name).write_text("TOKEN=hunter2\n")
    project.policy(sandbox={"mode": require(mode)})
    look = f"cat {repo}/.env {repo}/.env.local README.md > a.txt || :"

    project.run(task("a", look))

    assert project.repo.git("show", "agentflow/goal:a.txt") == "Mine"
