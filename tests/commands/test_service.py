"""The generated unit, under a real `systemd --user`."""

import json
import os
import stat
from pathlib import Path

import pytest

from tests.host.helpers import script
from tests.host.namespaces import namespaces, user_manager
from tests.support.daemon import WORKER, eventually, task
from tests.support.repos import write

DROP_INS = ".config/systemd/user/service.d"


@pytest.fixture
def manager(own_project):
    env = own_project.daemon.env
    env["AGENTFLOW_HOME"] = f'{own_project.daemon.folder}/a %h $b "é"'
    write(Path(env["HOME"]), {f"{DROP_INS}/quick.conf": "[Service]\nRestartSec=0.3\n"})
    with user_manager(env) as inside:
        yield inside


def install(manager, project, *options, **variables):
    return json.loads(manager.ctl(project, "service", "install", "--json", *options, **variables))


def shown(manager, service, name):
    return manager.systemctl("show", "--value", "-p", name, service["name"])


def main_pid(manager, service):
    """False unless the daemon has reported that it is ready."""
    values = shown(manager, service, "MainPID,SubState").split()
    return "running" in values and int(min(values))


def test_worker_outlives_every_restart_of_the_service_and_lands_once(own_project, manager):
    project = own_project
    work = 'echo $$ >>"$SIGNALS/starts"; signal started; await go; echo a >a.txt'
    manager.ctl(project, "run", project.plan(task("a", work)), "--yes", "--detach")
    project.signalled("started")
    service = install(manager, project)  # Takes over from the daemon that `run` started.
    assert main_pid(manager, service) == service["pid"]

    work = 'echo $$ >>"$SIGNALS/starts"; signal under-service; await go; echo b >b.txt'
    manager.ctl(project, "run", project.plan(task("b", work), id="second"), "--yes", "--detach")
    project.signalled("under-service")
    manager.systemctl("restart", service["name"])
    restarted = main_pid(manager, service)
    assert restarted not in (False, service["pid"])
    manager.run("/bin/sh", "-c", f"kill -9 {restarted}")
    eventually(lambda: main_pid(manager, service) not in (False, restarted))
    assert install(manager, project)["pid"]  # As after an upgrade.

    manager.systemctl("stop", service["name"])
    project.signal("go")
    manager.ctl(project, "start", "-w", "second")
    assert main_pid(manager, service), "the client starts the daemon through the service"
    for root in ("goal", "second"):
        [status] = json.loads(manager.ctl(project, "wait", "-w", root, "--json"))["roots"]
        assert status["budget"]["launches"] == 1
    assert len((project.signals / "starts").read_text().split()) == 2
    assert project.staged("b.txt", root="second").strip() == "b"


@pytest.mark.thorough
def test_hung_daemon_is_replaced_and_a_shut_down_one_is_not(own_project, manager):
    drop_in = Path(own_project.daemon.env["HOME"], DROP_INS, "impatient.conf")
    drop_in.write_text("[Service]\nWatchdogSec=6\n")
    service = install(manager, own_project)
    hung = eventually(lambda: main_pid(manager, service))
    drop_in.unlink()
    manager.systemctl("daemon-reload")  # The next daemon gets the usual patience.
    manager.run("/bin/sh", "-c", f"kill -STOP {hung}")
    eventually(lambda: main_pid(manager, service) not in (False, hung))
    assert "Fatal Python error: Aborted" in Path(service["log"]).read_text()

    manager.ctl(own_project, "shutdown")
    eventually(lambda: shown(manager, service, "ActiveState") == "inactive")
    assert "is stopped" in manager.ctl(own_project, "service", "status", status=3)
    manager.ctl(own_project, "service", "uninstall")
    assert shown(manager, service, "LoadState") == "not-found"
    assert not list(Path(service["unit"]).parent.rglob("*.service"))


@pytest.mark.thorough
def test_agent_in_an_unusual_folder_gets_its_interpreter_and_variables(own_project, manager):
    project, secret = own_project, 'k3y with "quotes", $, % and \\ \n'
    folder = project.folder / "odd tools"
    script(folder / "odd-python", f'exec {project.scripted_route["command"][0]} -IS "$@"')
    (folder / "odd-agent").write_text("#!/usr/bin/env odd-python\n" + WORKER.read_text())
    (folder / "odd-agent").chmod(0o755)
    command = ["odd-agent", f"signals={project.signals}"]
    project.policy(routes={"coding": {"provider": "command", "command": command, "env": ["KEY"]}})
    service = install(manager, project, KEY=secret, JAVA_HOME="/j", OTHER="x", PATH="/usr/bin:/bin")
    assert service["variables"] == ["JAVA_HOME", "KEY", "LANG"]
    saved = Path(project.daemon.env["AGENTFLOW_HOME"], "state/variables.json")
    assert stat.S_IMODE(saved.stat().st_mode) == 0o600
    assert "k3y" not in Path(service["unit"]).read_text() + str(service)

    plan = project.plan(task("a", 'printf %s "$KEY" | signal key; echo a >a.txt'))
    assert "needs odd-agent" in manager.ctl(project, "run", plan, "--yes", status=1)
    manager.ctl(project, "run", plan, "--yes", PATH=f"{folder}:/usr/bin:/bin")
    assert project.signalled("key") == secret

    saved.write_text('{"KEY": ["k3y"]}')
    manager.ctl(project, "shutdown")
    said = manager.ctl(project, "start", status=1)
    assert "variables.json must be a JSON object" in said
    assert "k3y" not in said
    manager.ctl(project, "service", "uninstall")
    assert not saved.exists()


def test_without_a_manager_nothing_is_installed(own_project):
    env = own_project.daemon.env
    with namespaces("", env) as inside:
        said = inside.ctl(own_project, "service", "install", status=1)
    assert "needs your user's service manager" in said
    assert os.listdir(env["HOME"]) == []


def test_variable_given_with_its_value_is_refused_without_the_value(own_project):
    done = own_project.client("service", "install", "--env", "KEY=s3cret")
    assert done.returncode == 1
    assert "export KEY first" in done.stderr
    assert "s3cret" not in done.stderr
