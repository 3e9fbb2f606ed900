"""What a confined worker or check can reach. Every target is made by the test."""

import json
import os
import re
import shlex
import socket
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest

from agentflowd.core.common import Refusal
from agentflowd.runners.machine import Machine
from agentflowd.runners.sandbox.access import Access
from agentflowd.runners.sandbox.backends import Landlock, Seatbelt
from agentflowd.runners.wrapper import landlock
from agentflowd.runners.wrapper.order import WrapperOrder
from tests.runners.rig import write
from tests.support.tools import missing

pytestmark = pytest.mark.anyio

INTRUDER = Path(__file__).with_name("intruder.py").read_text()


def intruder(*attempts):
    return shlex.join(["python3", "-I", "-S", "-c", INTRUDER, *attempts])


async def worked(rig, *attempts):
    """What a worker and a check, who must agree, managed to do."""
    command = intruder(*attempts)
    by_worker = json.loads((await rig.work([*shlex.split(command)])).last_words)
    assert json.loads((await rig.check(command)).output) == by_worker
    return by_worker


@contextmanager
def listening(path):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    with socket.socket(socket.AF_UNIX) as server:
        server.bind(str(path).replace("@", "\0"))
        server.listen(16)
        yield path


@pytest.fixture(params=["bubblewrap", "landlock", "landlock-abi-3"])
async def any_kernel(rig, request):
    await rig.confine(request.param.partition("-")[0])
    if request.param.endswith("3"):
        rig.machine._sandboxes["landlock"] = Landlock(3)
    return rig


async def forbidden(rig):
    await rig.work("echo secret > work; echo secret > $AGENTFLOW_INBOX/note; echo secret")
    other = rig.runner.launch(rig.last.launch)
    worktree = rig.worktree()
    key = write(rig.home.owner_key, "key")
    (rig.top / "alias").symlink_to(rig.home.state)
    remote = rig.top / "remote.git"
    rig.git("init", "-q", "--bare", str(remote))
    owner = rig.top / "owner"
    private = [".ssh/id_ed25519", ".zshrc", "code/other/.env", ".config/any/tool.toml"]
    return [
        *(f"read {write(owner / name, 'secret')}" for name in private),
        f"read {key}",
        f"read {rig.top}/alias/owner.key",
        f"read {other.state}/1/log.0",
        f"read {worktree}/work",
        f"read {other.inbox}/note",
        f"write {worktree}/work",
        f"write {other.inbox}/result.json",
        f"read {write(rig.repo / 'api/.env', 'secret')}",
        f"read {write(rig.top / 'neighbour/notes', 'secret')}",
        f"write {rig.repo}/api/.env",
        f"write {rig.repo}/.git/hooks/pre-commit",
        f"write {rig.repo}/.git/description",
        f"write {owner}/.bashrc",
        f"connect {rig.home.socket}",
        "git update-ref|refs/heads/planted|HEAD",
        f"git push|{remote}|HEAD:refs/heads/pushed",
    ]


async def test_nothing_outside_a_run_s_own_folders_can_be_reached(any_kernel):
    rig = any_kernel
    attempts = await forbidden(rig)
    allowed = ["write mine", "git status", "git log", "read README"]
    with listening(rig.home.socket):
        assert await worked(rig, *attempts, f"link {rig.repo}/api/.env", *allowed) == allowed


async def test_the_same_attempts_all_work_with_the_sandbox_off(rig):
    rig.approve(sandbox={"mode": "off"})
    attempts = await forbidden(rig)
    with listening(rig.home.socket):
        assert await worked(rig, *attempts) == attempts


async def test_the_policy_opens_folders_and_sockets_but_never_the_state_or_git(confined):
    rig = confined
    if getattr(await rig.machine.sandbox(rig.mode), "abi", 99) < landlock.SOCKET_ABI:
        pytest.skip("this kernel's Landlock cannot open a single socket")
    key, data = write(rig.home.owner_key, "key"), write(rig.top / "data/file", "x")
    config, own = write(rig.top / "owner/.kube/config", "x"), write(rig.repo / "own/notes", "x")
    with (
        listening(rig.top / "owner/.docker/db") as db,
        listening(rig.top / "owner/.docker/other") as other,
    ):
        opened = [f"write {data}", f"connect {db}", f"read {config}"]
        closed = [f"read {key}", f"write {rig.repo}/.git/config", f"write {own}"]
        assert await worked(rig, *opened) == []
        writable = [str(rig.top), str(rig.home.state), ".git"]
        rig.approve(sandbox={"writable": writable, "sockets": [str(db)], "readable": ["~/.kube"]})
        assert await worked(rig, *opened, *closed, f"connect {other}") == opened

    blockers = await rig.runner.blockers({}, [])
    assert [blocker.count("no worker may have") for blocker in blockers] == [1, 1]


async def test_an_abstract_socket_outside_cannot_be_reached(any_kernel):
    if landlock.abi() < landlock.SCOPE_ABI:
        pytest.skip("this kernel cannot scope abstract sockets")
    with socket.socket(socket.AF_UNIX) as server:
        server.bind(f"\0{any_kernel.top}")
        server.listen()
        assert await worked(any_kernel, f"connect @{any_kernel.top}") == []


async def test_old_landlock_keeps_connected_pairs_and_tcp_and_refuses_to_open_a_socket(rig):
    await rig.confine("landlock")
    rig.machine._sandboxes["landlock"] = Landlock(3)
    python = "python3 -ISc 'from socket import *; {}'".format

    assert (await rig.check(python('socketpair(); create_server(("127.0.0.1", 0))'))).passed
    assert "PermissionError" in (await rig.check(python("socketpair(AF_UNIX, SOCK_DGRAM)"))).output
    rig.approve(sandbox={"sockets": [str(rig.top / "db")]})
    assert "install bubblewrap" in (await rig.runner.blockers({}, []))[0]


async def test_a_reviewer_cannot_edit_and_nobody_can_change_the_contract(confined):
    ended = await confined.work(
        'cat README; echo x > README; chmod u+w "$AGENTFLOW_CONTRACT"; '
        'echo x > "$AGENTFLOW_CONTRACT"; echo {} > "$AGENTFLOW_INBOX/result.json"',
        role="review",
    )
    delivery = await confined.collect()

    assert "hello" in ended.last_words
    assert confined.git("diff", confined.base, delivery.commit) == ""
    assert (delivery.result, delivery.contract_changed) == (b"{}\n", False)


async def test_a_denied_write_is_explained_with_a_policy_line_that_lifts_it(confined):
    rig = confined
    (rig.top / "my data").mkdir()
    command = f"touch '{rig.top}/my data/file'"

    run, ended = await rig.check(command), await rig.work(command)

    line = f'writable = ["{rig.top}/my data"]'
    assert run.output.endswith(f"{line}\n") and ended.last_words.endswith(line)
    assert await rig.runner.run(rig.last) == ended
    assert (await rig.log(rig.last)).count(line) == 1
    rig.approve(sandbox={"writable": json.loads(line.partition("=")[2])})
    assert (await rig.check(command)).passed


async def test_a_hidden_socket_or_folder_is_explained_too(confined):
    with tempfile.TemporaryDirectory(dir="/tmp") as folder, listening(f"{folder}/db.sock") as path:
        said = await confined.check(f"echo Cannot connect at unix://{path}. Is it running?; false")
        wrote = await confined.check(f"echo > {folder}/file")

    assert said.output.endswith(f'sockets = ["{path}"]\n')
    assert wrote.output.endswith(f'writable = ["{folder}"]\n')


async def test_no_policy_line_is_offered_for_git_or_for_an_ordinary_error(confined):
    assert "git is read-only" in (await confined.check("echo > new; git add new")).output
    for command in (
        '"$PWD/README"',
        "/bin/sh -c ./README",
        "cat /etc/no-such-file",
        "echo https://example.com/x: permission denied; false",
    ):
        assert "agentflowd:" not in (await confined.check(command)).output


async def test_only_allowed_and_named_variables_are_passed_on(rig, monkeypatch):
    names = ["GH_TOKEN", "ANTHROPIC_API_KEY", "NOTIFY_SOCKET", "ROUTE", "DATABASE", "HOSTED", "TZ"]
    for name in names:
        monkeypatch.setenv(name, "x")
    rig.approve(sandbox={"env": ["DATABASE"], "hosted_env": ["HOSTED"]})

    def seen(output):
        return set(re.findall(r"^(\w+)=", output, re.M)) & set(names)

    assert seen((await rig.check("env")).output) == {"TZ", "DATABASE"}
    assert seen((await rig.check("env", hosted=True)).output) == {"TZ", "DATABASE", "HOSTED"}
    await rig.work("env", env=["ROUTE"])
    assert seen(await rig.log(rig.last)) == {"TZ", "DATABASE", "ROUTE"}


async def test_without_bubblewrap_landlock_confines(rig, monkeypatch):
    await rig.confine("landlock")
    monkeypatch.setenv("PATH", str(rig.top))
    async with Machine(rig.home) as machine:
        assert (await machine.sandbox()).name == "landlock"


async def test_a_sandbox_that_does_not_confine_is_not_chosen_and_nothing_runs(rig, monkeypatch):
    if landlock.abi() == 0:
        missing("this is not Linux with Landlock")
    fake = '#!/bin/sh\nuntil [ "$1" = -- ]; do shift; done; shift; exec "$@"\n'
    folder = write(rig.top / "bin/bwrap", fake).parent
    monkeypatch.setenv("PATH", f"{folder}:{os.environ['PATH']}")
    rig.approve(sandbox={"mode": "bubblewrap"})

    (blocker,) = await rig.runner.blockers({}, [])
    assert "it shows a hidden file" in blocker and 'mode = "off"' in blocker
    for attempt in (rig.check, rig.work):
        with pytest.raises(Refusal, match="No sandbox works"):
            await attempt(f"touch {rig.top}/ran")
    assert not (rig.top / "ran").exists()


def test_the_seatbelt_profile_gives_each_path_the_level_that_was_described():
    """Reads the profile as Seatbelt does: the last rule that matches decides."""
    odd = '/work/w "1") (allow default'
    access = Access({"/work": "hide", odd: "write", "/work/files": "read", "/run/db": "connect"})
    access.levels |= {f"{odd}/.git": "read", "/usr": "read"}
    argv = Seatbelt().confine(WrapperOrder(["sh"], odd, {}, 1), access).argv
    profile, parameters = argv[2], dict(word.split("=", 1) for word in argv[4:-2:2])
    rules = re.findall(r'^\((allow|deny) (\S+) .*\(subpath \(param "(\w+)"\)', profile, re.M)
    listed = re.findall(r'^\(allow file-read-data \(literal \(param "(\w+)"', profile, re.M)
    assert [parameters[name] for name in listed] == ["/work", "/"]

    def allowed(path):
        verdicts = {}
        for verdict, operation, name in rules:
            if Path(path).is_relative_to(parameters[name]):
                verdicts[operation] = verdict
        return {operation for operation, verdict in verdicts.items() if verdict == "allow"}

    assert allowed("/usr/bin") == allowed("/work/files/a") == {"file-read-data"}
    assert allowed(f"{odd}/.git") == {"file-read-data"}
    assert allowed("/work/other") == allowed("/Users/me/Library") == set()
    assert allowed(f"{odd}/a") == {"file-read-data", "file-write*", "network-outbound"}
    assert allowed("/run/db") == {"file-read-data", "network-outbound"}
    assert "(deny file-write* file-read-data)" in profile and odd not in profile
    assert profile.count("(") == profile.count(")")
    assert argv[-2:] == ["--", "sh"]
