"""Whole plans on one real cluster, with one daemon."""

import os
import signal
from pathlib import Path

import psutil
import pytest

from agentflowd.runners.ray.bundles import CHUNK_BYTES
from tests.runners.ray.cluster import end, scratch_cluster
from tests.support.daemon import WORKTREE, Project, eventually, scratch_daemon, task
from tests.support.repos import write


@pytest.fixture(scope="module")
def cluster():
    with scratch_cluster() as cluster:
        yield cluster


@pytest.fixture(scope="module")
def daemon(cluster):
    with scratch_daemon() as daemon:
        cluster.admit(daemon)
        daemon.env["NODE"] = "the-controller"
        daemon.start()
        yield daemon


@pytest.fixture
def project(daemon, tmp_path):
    project = Project(daemon, tmp_path)
    on_ray(project)
    yield project
    daemon.retire_roots()


def on_ray(project, **keys):
    project.policy(runner="ray", sandbox={"env": ["NODE"]}, **keys)


def held(name, **fields):
    """It says where it runs, and waits."""
    work = f"""
        echo $NODE $AGENTFLOW_SLOT | signal {name}$ATTEMPT; echo {name} is at work on $NODE
        await go$ATTEMPT; echo attempt $ATTEMPT > {name}.txt"""
    return task(name, work, **fields)


def node_of(project, cluster, name):
    return cluster.nodes[project.signalled(name).split()[0]]


def driver_of(daemon):
    children = psutil.Process(daemon.process.pid).children()
    [driver] = [child for child in children if child.cmdline()[-1].endswith("ray.driver")]
    return driver


def test_ignored_files_come_back_from_the_node(project):
    project.repo.commit({".gitignore": "lib/\n"})
    work = "mkdir lib; echo a > a.txt; echo 1 > lib/named.py; echo 2 > lib/other.py"

    status = project.run(task("a", work, writes=["a.txt", "lib/named.py"]))

    assert status["state"] == "GOAL_COMPLETE"
    assert project.staged() == [".gitignore", "README.md", "a.txt", "lib/named.py"]
    assert project.repo.show("refs/agentflow/goal/a/L1", "lib/other.py") == "2"


def test_work_goes_out_and_comes_back_and_is_checked_apart(project, cluster):
    project.repo.commit({"large": os.urandom(CHUNK_BYTES + 1)})
    write(project.repo.path, {".git/info/exclude": ".agentflow/\n.env\njunk\n", ".env": "KEY=1"})
    on_ray(project, copy_ignored=[".env"], reviewer=True)
    work = f"""
        cat .env > a.txt; touch junk; {WORKTREE} | signal folder; echo said on a node
        head -c {CHUNK_BYTES + 1} /dev/urandom > larger"""
    apart = f'test "$({WORKTREE})" != "$(cat {project.signals}/folder)"'
    check = f"test -f .env && test ! -e junk && {apart}"

    status = project.run(task("a", work, check=check, writes=["a.txt", "larger"], review=True))

    assert status["state"] == "GOAL_COMPLETE"
    assert project.staged("a.txt") == "KEY=1"
    assert project.repo.git("cat-file", "-s", "agentflow/goal:larger") == str(CHUNK_BYTES + 1)
    project.repo.git("fsck", "--strict")
    folder = Path(project.signalled("folder").strip())
    assert any(folder.is_relative_to(node.home) for node in cluster.nodes.values())
    eventually(lambda: not list(project.daemon.home.rglob("*.place")))
    assert "said on a node" in project.get("logs", task="a").text

    project.post("cancel")
    project.post("clean", drop=["goal"])

    assert not folder.exists() and not list(cluster.folder.rglob(".env"))
    assert not list(project.daemon.home.glob("state/retired/*/ray"))


def test_a_worker_sees_neither_the_token_nor_rays_sockets_nor_any_state(project, cluster):
    for node in cluster.nodes.values():
        write(node.home, {"state/owner.key": "of a daemon on the node"})
    names = ("user/.ray/auth_token", "ray/session_latest", "home/state/owner.key")
    paths = [node.folder / name for node in cluster.nodes.values() for name in names]
    assert all(path.exists() for path in paths)
    look = f"""
        for path in {project.daemon.home}/state/owner.key {" ".join(map(str, paths))}
        do test -e $path && echo $path; done > a.txt
        env | grep ^RAY_ >> a.txt; echo nothing else >> a.txt"""

    project.run(task("a", look))

    assert project.staged("a.txt") == "nothing else"


def test_a_shared_file_in_conflict_is_regenerated_on_a_node(project):
    project.repo.commit({"lock": "none\n"})
    on_ray(project, shared=["lock"], regenerate="cat a.txt b.txt > lock")
    work = "signal $TASK; await a; await b; echo $TASK | tee lock > $TASK.txt"

    status = project.run(task("a", work), task("b", work))

    assert status["state"] == "GOAL_COMPLETE" and status["budget"]["launches"] == 2
    assert project.staged("lock") == "a\nb"


def test_logs_follow_a_remote_worker_and_cancel_ends_it_and_keeps_its_work(project, cluster):
    project.start(task("a", "echo half > a.txt; echo begun; echo $NODE | signal a; await never"))
    node = node_of(project, cluster, "a")
    query = {"repo": str(project.repo.path), "task": "a", "follow": True}

    with project.daemon.http.stream("GET", "/v1/logs", params=query) as reply:
        lines = reply.iter_lines()
        assert "begun" in lines
        eventually(lambda: "begun" in project.get("why", task="a").text)
        project.post("cancel")
        assert "stopped" in list(lines)[-1]

    eventually(lambda: "+half" in project.get("diff", task="a").text)
    assert not node.workers()


def test_doctor_names_the_node_that_lacks_a_program_and_calls_a_route(project, cluster):
    program = cluster.nodes["north"].folder / "bin/agent"
    program.write_text("#!/bin/sh\n")
    program.chmod(0o755)
    on_ray(project, routes={"other": {"provider": "command", "command": ["agent"]}})

    lines = project.ctl("doctor", "--live", status=None).splitlines()

    [fault] = [line for line in lines if line.startswith("FAULT")]
    assert "needs agent" in fault and "south" in fault and "north" not in fault
    assert any("route coding" in line and "answered in" in line for line in lines)


def test_neither_a_stalled_connection_nor_a_dead_actor_costs_anything(project, cluster, tmp_path):
    project.start(held("a"))
    [actor] = node_of(project, cluster, "a1").actors()
    daemon = project.daemon
    driver = driver_of(daemon)
    driver.send_signal(signal.SIGSTOP)
    try:
        end([actor])
        assert Project(daemon, tmp_path / "other").run(task("b"))["state"] == "GOAL_COMPLETE"
    finally:
        driver.send_signal(signal.SIGCONT)
    project.signal("go1")

    status = project.wait()

    assert status["state"] == "GOAL_COMPLETE" and status["budget"]["launches"] == 1
    assert len(project.events("launch-exited")) == 1


def test_resources_that_no_node_offers_block_approval(project):
    settings = Path(project.daemon.env["HOME"], ".config/agentflow/ray.toml")
    usual = settings.read_text()
    settings.write_text(usual + "worker = {agents = 1}")
    try:
        said = project.ctl("approve", project.plan(task("a")), "--yes", status=1)
    finally:
        settings.write_text(usual)

    assert "No node of the Ray cluster offers {'agents'" in said


def test_approval_says_why_the_cluster_cannot_be_joined(own_project, cluster):
    cluster.admit(own_project.daemon)
    on_ray(own_project)
    user, plan = Path(own_project.daemon.env["HOME"]), own_project.plan(task("a"))

    write(user, {".ray/auth_token": "0" * 64})
    assert "~/.ray/auth_token" in own_project.ctl("approve", plan, "--yes", status=1)

    write(user, {".config/agentflow/ray.toml": 'address = "127.0.0.1:1"'})
    assert "The head must be up" in own_project.ctl("approve", plan, "--yes", status=1)


def test_a_plan_completes_across_a_killed_daemon_and_a_killed_node(project, cluster, daemon):
    names = ("a", "b", "c")  # More than one node has room for.
    project.start(*map(held, names), task("d", "cat ?.txt > all; mv all d.txt", needs=names))
    nodes = {name: node_of(project, cluster, f"{name}1") for name in names}
    assert len({project.signalled(f"{name}1").split()[1] for name in names}) == 3
    [lost] = [name for name in names if list(nodes.values()).count(nodes[name]) == 1]
    driver = driver_of(daemon)

    daemon.restart()
    eventually(lambda: "is at work" in project.get("logs", task=lost).text)
    nodes[lost].kill()
    project.signal("go1")
    project.signal("go2")
    status = project.wait()

    assert status["state"] == "GOAL_COMPLETE"
    assert {t["id"]: t["launches"] for t in status["tasks"]} == dict.fromkeys("abcd", 1) | {lost: 2}
    assert project.staged("d.txt").splitlines() == [f"attempt {1 + (n == lost)}" for n in names]
    assert [
        e["data"]["generation"] for e in project.events("claim-intended") if e["task"] == lost
    ] == [1, 2]
    assert not project.events("sent-back")
    assert "is lost" in project.get("logs", task=lost).text
    assert not driver.is_running() or driver.status() == psutil.STATUS_ZOMBIE
    eventually(lambda: cluster.reservations() == 0)

    # The worker that was cut off finished too. Its work never counts, but is not thrown away.
    eventually(lambda: not nodes[lost].workers())
    nodes[lost].start()
    nodes[lost].await_start()
    project.post("cancel")
    project.post("clean", drop=["goal"])

    [ref] = nodes[lost].home.glob("nodes/*/work/mirrors/*/refs/agentflow/*/uncollected/*")
    kept = f"{ref.read_text().strip()}:{lost}.txt"
    assert project.repo.git(f"--git-dir={ref.parents[4]}", "show", kept) == "attempt 1"


def test_a_node_holds_the_list_of_hosts_and_reports_a_denial(project):
    """The cluster's own loopback has nothing at that address, and nothing leads out of it."""
    project.run(task("a", "curl -s 127.0.0.2:1 > a.txt"))

    assert "the sandbox denied 127.0.0.2:1" in project.staged("a.txt")
    assert project.get("report").json()["network"]["denied"] == {"127.0.0.2:1": "a"}
