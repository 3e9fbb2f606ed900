import json

import pytest

from tests.host.helpers import script
from tests.runners.rig import require
from tests.support.daemon import Project, scratch_daemon
from tests.support.model_server import (
    AGENTS,
    MODELS,
    ModelServer,
    Work,
    unauthorized,
    unknown_model,
)
from tests.support.repos import write


def examine(project, *, live=False, **caller):
    """The findings by subject, each as "status: message"."""
    caller = {"path": project.daemon.env["PATH"]} | caller
    found = {}
    for f in project.post("doctor", caller=caller, live=live)["findings"]:
        found[f["subject"]] = found.get(f["subject"], "") + f"{f['status']}: {f['message']}\n"
    return found


def test_sound_machine_has_no_fault(project):
    report = json.loads(project.ctl("doctor", "--json"))
    fine = {finding["subject"] for finding in report["findings"] if finding["status"] == "ok"}
    assert report["faults"] == 0
    assert fine >= {"git", "repository", "sandbox", "route coding"}


def test_every_fault_is_named_at_once_with_its_fix(project):
    claude = {"provider": "claude", "model": MODELS["claude"], "effort": "low", "env": ["TEAM"]}
    project.policy(routes={"review": claude}, sandbox={"writable": ["/srv/not-there"]})
    found = examine(project, path=str(project.folder), variables=["TEAM"], service_installed=True)
    assert "fault: Route review needs claude" in found["route review"]
    assert "run `agentflowctl login claude`" in found["route review"]
    assert "/srv/not-there, which does not exist: create it" in found["policy"]
    assert "fault: Your shell has TEAM, but the daemon does not" in found["variables"]
    assert "fault: This daemon was started outside the service" in found["service"]


def test_broken_policy_fails_the_command_and_hides_nothing_else(project):
    write(project.repo.path, {".agentflow/policy.toml": "max_worker = 2"})
    said = project.ctl("doctor", status=1)
    assert "max_workers" in said
    assert "sandbox" in said
    assert said.endswith("1 fault to mend.\n")


def test_outside_a_repository_the_machine_is_still_checked(project):
    said = project.ctl("doctor", "--root", "/")
    assert "run it in one to check its routes" in said
    assert "sandbox" in said


def test_live_call_is_confined_and_leaves_nothing_behind(project):
    outside = project.repo.path / "README.md"
    careless = {"provider": "command", "command": ["sh", "-c", f"echo x >>{outside}"]}
    reviewer = project.scripted_route | {"roles": ["review"]}
    project.policy(routes={"careless": careless, "review": reviewer})
    git_dir = project.repo.path / ".git"
    found = examine(project, live=True)
    assert found["route coding"].startswith("ok: command: answered in")
    assert found["route review"].startswith("ok: command: answered in")
    assert found["route careless"].startswith("fault: command: it gave no result (exit status")
    assert outside.read_text() == "A project\n"
    assert not [*git_dir.glob("worktrees/*"), *git_dir.glob("refs/agentflow/*/*")]
    assert not list(project.daemon.home.glob("*/roots/doctor*"))


def test_notifiers_are_tried_only_when_live(own_project, webhook):
    settings = own_project.daemon.folder / "user/.config/agentflow/notify.toml"
    write(settings.parent, {settings.name: f'webhook = "{webhook.url}"\ncommand = ["~/tell"]'})
    assert "tell is not a program" in examine(own_project)["notify"]
    assert webhook.posts == []
    script(own_project.daemon.folder / "user/tell", "echo no such chat >&2; exit 1")
    found = examine(own_project, live=True)["notify"]
    assert "ok: webhook: a test was sent" in found
    assert "exited with 1: no such chat" in found
    assert len(webhook.posts) == 1
    settings.write_text("desktp = true")
    assert "the nearest is 'desktop'" in examine(own_project)["notify"]


@pytest.fixture
def agents(tmp_path):
    with ModelServer() as server, scratch_daemon() as daemon:
        daemon.env |= server.environment(*AGENTS)
        yield server, Project(daemon, tmp_path)


@pytest.mark.thorough
def test_live_calls_each_real_agent_and_explains_each_failure(agents):
    server, project = agents
    faults = {"gpt-6-locked": unauthorized(), "claude-gone-9": unknown_model("claude-gone-9")}
    server.fault = lambda request: faults.get(request.model)
    server.script = lambda request: Work(
        result={"summary": "Ready"}, served="claude-haiku-5" if "opus" in request.model else None
    )
    routes = {agent: server.route(agent) for agent in AGENTS} | {
        "locked": server.route("codex", model="gpt-6-locked"),
        "gone": server.route("claude", model="claude-gone-9"),
        "swapped": server.route("claude", model="claude-opus-5"),
    }
    project.policy(routes=routes)
    assert "found, but not called" in examine(project)["route claude"]
    assert server.requests == []
    found = examine(project, live=True)
    for agent in AGENTS:
        assert found[f"route {agent}"].startswith(f"ok: {agent} {MODELS[agent]} medium: answered")
    assert "run `agentflowctl login codex`" in found["route locked"]
    assert "correct the route's `model`" in found["route gone"]
    assert "claude-haiku-5 answered in its place" in found["route swapped"]


def test_a_proxy_that_runs_cannot_reach_is_found(project):
    script(project.folder / "tools/bin/curl", "echo Failed to connect; exit 7")
    project.policy(sandbox={"mode": require("bubblewrap")})
    found = examine(project, path=f"{project.folder}/tools/bin:{project.daemon.env['PATH']}")
    assert "A run cannot reach its proxy" in found["sandbox"]


@pytest.mark.parametrize("mode", ["bubblewrap", "landlock"])
def test_a_tool_that_fails_only_in_the_sandbox_is_found(project, mode):
    write(project.folder, {"data/version": "1\n"})
    script(project.folder / "tools/bin/mvn", f"cd {project.folder}/data && cat version")
    path = f"{project.folder}/tools/bin:{project.daemon.env['PATH']}"

    project.policy(verify="mvn test", sandbox={"mode": require(mode)})
    hidden = examine(project, path=path)["sandbox"]
    project.policy(verify="mvn test", sandbox={"mode": mode, "readable": ["../data"]})

    assert hidden.count("fault") == 1 and "A run cannot start mvn" in hidden
    assert "fault" not in examine(project, path=path)["sandbox"]
