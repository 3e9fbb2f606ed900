"""Through the real daemon: no process is left, doubled or given up too soon."""

import signal
import socket
import subprocess
import sys
import time
from contextlib import suppress

import psutil
import pytest

from tests.host.namespaces import user_manager
from tests.runners.rig import STUBBORN, WRAPPER_BYTES, processes_under, require
from tests.support.daemon import eventually, task

COUNTED = "echo $TASK >> $SIGNALS/starts; signal $TASK; await go; echo > $TASK.txt"


def running(project):
    """By their environment, which they keep wherever they go."""
    return [p for p in processes_under(project.daemon.home) if p.is_running()]


def environment(process):
    try:
        return process.environ()
    except psutil.Error:
        return {}


def runs(project):
    return sorted(project.daemon.home.glob("state/roots/*/launches/*/[0-9]*"))


def wrappers(project):
    return [psutil.Process(int((run / "started").read_text())) for run in runs(project)]


def launches(project):
    return [entry["launches"] for entry in project.status()["tasks"]]


@pytest.mark.parametrize("mode", ["bubblewrap", "landlock"])
@pytest.mark.sample("landlock")
def test_nothing_remains_after_success_cancellation_or_timeout(own_project, mode):
    project = own_project
    project.policy(sandbox={"mode": require(mode)}, limits={"same_approach_failures": 1})
    stubborn = f'top=$PWD; cd "$TMPDIR"; {STUBBORN} cd "$top"; signal $TASK;'
    project.start(
        task("done", f"{stubborn} echo > done.txt"),
        task("cancelled", f"{stubborn} sleep 600"),
        task("late", f"{stubborn} sleep 600", timeout=1),
    )
    project.signalled("cancelled")
    assert len(running(project)) >= 3
    project.post("cancel", task="cancelled")
    project.wait()

    endings = {event["data"]["exit"]["ending"] for event in project.events("launch-exited")}
    assert endings == {"exited", "stopped", "timed-out"}
    assert running(project) == []


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGKILL], ids=lambda s: s.name)
@pytest.mark.thorough
def test_workers_outlive_the_daemon_and_a_check_does_not(own_project, how):
    project = own_project
    slow = f"cd {project.signals}; test -e go || {{ touch checking; setsid sleep 601; }}"
    slow_check = f"test -f checked.txt || exit 0; {slow}"
    project.start(
        task("stays", COUNTED),
        task("ends", "signal ends; await outage; echo said meanwhile; echo > ends.txt"),
        task("checked", check=slow_check),
    )
    for name in ("stays", "ends", "checking"):
        project.signalled(name)
    workers = [p for p in running(project) if "AGENTFLOW_INBOX" in environment(p)]
    lasting = [p for p in workers if environment(p).get("TASK") == "stays" and p.name() == "sh"]

    project.daemon.kill(how)
    eventually(lambda: all("AGENTFLOW_INBOX" in environment(p) for p in running(project)))
    project.signal("outage")
    eventually(lambda: sum((run / "exit.json").exists() for run in runs(project)) == 2)
    project.daemon.start()

    eventually(lambda: len(project.events("launch-exited")) == 2)
    assert any(process.is_running() for process in lasting)
    project.signal("go")
    assert project.wait()["state"] == "GOAL_COMPLETE"
    assert launches(project) == [1, 1, 1] and project.signalled("starts") == "stays\n"
    assert [event["data"]["exit"]["status"] for event in project.events("launch-exited")] == [
        0,
        0,
        0,
    ]
    assert project.get("logs", task="ends").text.count("said meanwhile") == 1


@pytest.mark.thorough
def test_a_worker_outlives_a_service_that_kills_all_its_processes(own_project):
    project, daemon = own_project, own_project.daemon
    with user_manager(daemon.env) as inside:
        variables = [f"--setenv={name}={value}" for name, value in daemon.env.items()]
        service = ["systemd-run", "--user", "--unit=plain", *variables]
        program = [sys.executable, "-Pm", "agentflowd"]
        started = inside.run("env", "XDG_RUNTIME_DIR=/run/user/0", *service, *program)
        assert started.returncode == 0, started.stderr
        eventually(daemon.answers)
        project.client("run", project.plan(task("a", COUNTED)), "--yes", "--detach")
        project.signalled("a")

        inside.systemctl("restart", "plain")
        eventually(daemon.answers)
        project.signal("go")

        assert project.client("wait").returncode == 0
        assert project.status()["epoch"] == 2 and project.signalled("starts") == "a\n"


@pytest.mark.thorough
def test_a_crash_while_spawning_and_other_temporary_folders_double_no_worker(own_project):
    project, names = own_project, list("abcd")
    project.start(*(task(name, COUNTED) for name in names))
    while not runs(project):  # No pause: the first folder appears just before the first spawn.
        assert project.daemon.process.poll() is None
    project.daemon.kill()
    for variable in ("TMPDIR", "XDG_RUNTIME_DIR"):
        (project.folder / variable).mkdir()
        project.daemon.env[variable] = str(project.folder / variable)
    project.daemon.start()
    for name in names:
        project.signalled(name)

    env = project.daemon.env | {"TMPDIR": "/var/tmp", "XDG_RUNTIME_DIR": "/var/tmp"}
    second = subprocess.run([sys.executable, "-Pm", "agentflowd"], env=env, capture_output=True)
    project.signal("go")

    assert second.returncode == 1 and b"already" in second.stderr
    assert project.wait()["state"] == "GOAL_COMPLETE"
    assert sorted(project.signalled("starts").split()) == names


@pytest.mark.thorough
def test_a_worker_whose_probe_errors_is_unknown_and_its_later_result_lands(own_project):
    project = own_project
    project.start(task("a", COUNTED))
    project.signalled("a")
    (run,) = runs(project)
    project.daemon.kill()
    (run / "lock").rename(run / "aside")
    (run / "lock").symlink_to("lock")
    project.daemon.start()

    assert "unknown" in eventually(lambda: project.status()["faults"])[0]
    assert project.events("launch-exited") == []
    (run / "aside").replace(run / "lock")
    project.signal("go")
    assert project.wait()["state"] == "GOAL_COMPLETE"
    assert project.signalled("starts") == "a\n"


@pytest.mark.thorough
def test_a_prompt_is_not_answered_and_is_shown_in_a_request(project):
    project.policy(limits={"silence": 4, "same_approach_failures": 1})
    ask = 'printf "Trust this folder? [y/N] "; { cat /dev/tty; cat; } | signal typed'

    (request,) = project.run(task("a", f"{ask}; sleep 600"))["requests"]

    assert "Trust this folder? [y/N]" in request["message"]
    assert project.signalled("typed") == ""


@pytest.mark.thorough
def test_a_suspension_fires_no_timeout(own_project):
    project = own_project
    project.policy(limits={"silence": 6})
    project.start(task("a", COUNTED, timeout=6))
    project.signalled("a")
    everything = [psutil.Process(project.daemon.process.pid), *wrappers(project), *running(project)]

    send(everything, signal.SIGSTOP)
    time.sleep(7.5)  # The suspension itself.
    project.signal("go")
    send(everything, signal.SIGCONT)

    assert project.wait()["state"] == "GOAL_COMPLETE"
    assert launches(project) == [1]


def send(processes, number):
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.send_signal(number)


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGTERM], ids=["power-cut", "shutdown"])
@pytest.mark.sample("power-cut")
def test_after_a_reboot_each_task_continues_once_in_its_own_worktree(own_project, how):
    project = own_project
    work = 'echo "$PWD" >> $TASK.txt; [ -e $SIGNALS/$TASK ] || { signal $TASK; sleep 600; }'
    project.start(task("a", work), task("b", work))
    project.signalled("a"), project.signalled("b")

    project.daemon.kill(how)
    send([*wrappers(project), *running(project)], how)
    eventually(lambda: not running(project))
    project.daemon.start()

    assert project.wait()["state"] == "GOAL_COMPLETE"
    assert launches(project) == [1, 1]
    for name in "ab":
        first, second = project.staged(f"{name}.txt").splitlines()
        assert first == second


@pytest.mark.thorough
def test_two_gigabytes_of_output_cost_neither_memory_nor_disk(own_project):
    project, daemon = own_project, own_project.daemon
    flood = (
        "echo first; signal up; await go; head -c 100000000 /dev/zero | tr '\\0' F; "
        "printf '\\n\\377\\376\\n'; yes FLOOD-$(printf %0200d 0) | head -c 1900000000; "
        "echo; signal flooded; await end; echo last; echo > a.txt"
    )
    project.start(task("a", flood))
    project.signalled("up")
    memory = psutil.Process(daemon.process.pid).memory_info().rss
    with socket.socket(socket.AF_UNIX) as subscriber:  # It never reads.
        subscriber.connect(str(daemon.socket))
        query = f"repo={project.repo.path}&task=a&follow=true"
        subscriber.sendall(f"GET /v1/logs?{query} HTTP/1.1\r\nHost: x\r\n\r\n".encode())
        assert b" 200 " in subscriber.recv(20)
        project.signal("go")
        eventually(lambda: project.status() and (project.signals / "flooded").exists())

        assert wrappers(project)[0].memory_info().rss < WRAPPER_BYTES
        assert psutil.Process(daemon.process.pid).memory_info().rss < memory + 40_000_000
        project.signal("end")
        assert project.wait()["state"] == "GOAL_COMPLETE"

    state = [path for path in (daemon.home / "state").rglob("*") if path.is_file()]
    assert sum(path.stat().st_size for path in state) < 16 << 20
    assert not any(b"FLOOD" in path.read_bytes() for path in state if path.suffix == ".jsonl")
    log = project.get("logs", task="a").text
    assert "first\n" in log[:200] and "\nlast\n" in log[-200:]
