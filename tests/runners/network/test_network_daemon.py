"""The network as the owner meets it: at approval, during a run, and in the report."""

import psutil
import pytest

from tests.runners.network.servers import ELSEWHERE, Internet
from tests.runners.rig import require
from tests.runners.users import start_as_ordinary_user
from tests.support.daemon import Project, task
from tests.support.model_server import AGENTS, MODELS, ModelServer, Work
from tests.support.tools import system_tool

GET = "curl -fsS"


@pytest.fixture(autouse=True)
def needs():
    system_tool("curl")
    require("bubblewrap")


def test_approval_shows_what_is_opened(own_project):
    own_project.daemon.env["DATABASE_URL"] = "postgres://me:secret@localhost/app"
    own_project.policy(sandbox={"network": ["*.a.test"], "ports": [6379], "env": ["DATABASE_URL"]})
    shown = own_project.ctl("approve", own_project.plan(task("a")), "--yes")
    assert "*.a.test" in shown and "6379" in shown and "DATABASE_URL opens port 5432" in shown
    assert "secret" not in shown and "cannot hold" not in shown


def test_approval_and_doctor_say_that_landlock_holds_no_list(project):
    for network, times in (([], 1), ("open", 0)):
        project.policy(sandbox={"mode": require("landlock"), "network": network})
        for command in (("approve", project.plan(task("a")), "--yes"), ("doctor",)):
            assert project.ctl(*command, status=None).count("Landlock cannot hold") == times


def test_a_denied_host_is_named_to_the_writer_and_in_the_report(project, remote):
    line = f'network = ["{ELSEWHERE}"]'
    work = f"{GET} localhost:1 -x $HTTP_PROXY --noproxy ''; echo a > a.txt"
    tasks = [task("a", work, check=f"test -f a.txt && {GET} {remote.url}")]

    assert project.run(*tasks)["state"] == "USER_ACTION_REQUIRED"

    assert line in project.events("sent-back")[0]["data"]["feedback"]
    assert f"{line}\nports = [1]" in project.ctl("report", status=None)
    denied = project.get("report").json()["network"]["denied"]
    assert denied == {"localhost:1": "a", f"{ELSEWHERE}:{remote.port}": None}
    assert not remote.requests


def test_workers_reach_what_verify_did_and_a_revision_is_learnt_too(
    own_project, service, authority
):
    project = own_project
    with Internet(service, authority) as proxy:
        project.daemon.env["http_proxy"] = proxy.url
        # The first worker starts before `verify` has ended.
        fetch = f"until {GET} a.example.test > a.txt && grep -q hello a.txt; do sleep 0.1; done"
        first = [task("a", fetch)]
        assert project.run(*first, verify=f"{GET} a.example.test")["state"] == "GOAL_COMPLETE"
        project.daemon.restart()
        second = task("b", f"{GET} a.example.test b.example.test > b.txt")
        assert (
            project.run(*first, second, verify=f"{GET} b.example.test")["state"] == "GOAL_COMPLETE"
        )
    assert project.staged("b.txt") == "hello\nhello"
    learnt = project.get("report").json()["network"]["learnt"]
    assert learnt == ["a.example.test:80", "b.example.test:80"]


def test_an_ordinary_users_worker_keeps_its_network_without_the_daemon(
    own_project, service, remote
):
    project = Project(own_project.daemon, own_project.daemon.folder)  # Where that user can go.
    project.policy(sandbox={"network": [ELSEWHERE], "ports": [service.port], "mode": "bubblewrap"})
    start_as_ordinary_user(project.daemon)
    work = f"signal up; await go; {GET} {service.url} {remote.url} | tee a.txt | signal fetched"
    project.start(task("a", work))
    project.signalled("up")
    starter = psutil.Process(project.daemon.process.pid)
    (starter.children()[0] if project.daemon.prefix else starter).kill()
    project.daemon.process.wait()
    assert not project.daemon.answers()
    project.signal("go")
    assert project.signalled("fetched") == "hello\n" * 2
    project.daemon.start()
    assert project.wait()["state"] == "GOAL_COMPLETE"


def test_the_real_agents_reach_their_server_through_the_proxy(own_project, authority):
    project, url = own_project, "https://model.example.test"

    def script(request):
        return Work([f"echo {request.model} > {request.contract['task']}.txt"])

    with ModelServer(script) as server, Internet(server, authority) as proxy:
        server.url = url
        project.daemon.env |= server.environment(*AGENTS) | authority.variables
        project.daemon.env["ALL_PROXY"] = proxy.url
        project.policy(routes={name: server.route(name) for name in AGENTS})
        status = project.run(*(task(name, route=name) for name in AGENTS))

    assert status["state"] == "GOAL_COMPLETE", status["requests"]
    assert {name: project.staged(f"{name}.txt") for name in AGENTS} == MODELS
    assert set(proxy.asked) == {"model.example.test:443"}
    assert project.get("report").json()["network"]["denied"] == {}


def test_the_owners_session_has_the_workers_network(project, terminals, service, remote):
    project.policy(sandbox={"ports": [service.port]})
    project.run(task("a", """answer '{"outcome": "blocked", "question": "Why?"}'"""))
    screen = terminals(project, "attach", "a")
    screen.shows("Opening the session of a")
    screen.type(f"curl -s {service.url} {remote.url}")
    screen.shows("hello", "the sandbox denied")
