"""The real CLIs, launched by the real daemon inside the real sandbox."""

from importlib.resources import files

import pytest

from tests.runners.rig import require
from tests.support import model_server as model
from tests.support.daemon import eventually, task
from tests.support.model_server import AGENTS, HANG, KEY, MODELS, Work
from tests.support.model_wire import OUTPUT_TOKENS
from tests.support.tools import scratch_tool

QUICK = {"backoff": 0.05}


@pytest.fixture
def project(own_project, server):
    own_project.daemon.env |= server.environment(*AGENTS) | {"CLAUDE_CODE_MAX_RETRIES": "0"}
    return own_project


def route(server, name, **changes):
    found = server.route(name)
    found["env"] += ["CLAUDE_CODE_MAX_RETRIES"] * (name == "claude")
    return found | changes


def once_after_the_first_edit(fault):
    return lambda request: fault() if request.step == 2 and not request.resumed else None


def edit_in_each_run(request):
    return Work([f"echo run{len(request.prompts)} >> a.txt"])


def assert_one_launch_went_on(project):
    """Its first edit is kept, and its second was made in the resumed session."""
    status = project.wait()
    assert status["state"] == "GOAL_COMPLETE", status["requests"]
    assert project.staged("a.txt") == "run1\nrun2"
    assert status["budget"]["launches"] == 1


def exits(project):
    return [event["data"]["exit"] for event in project.events("launch-exited")]


@pytest.mark.parametrize("sandbox", ["bubblewrap", "landlock"])
@pytest.mark.sample("bubblewrap")
def test_three_agents_finish_one_plan_confined(project, server, sandbox):
    outside = project.folder / "escaped"

    def script(request):
        name = request.contract["task"]
        return Work(
            [f"touch {outside}; env; echo {request.model} > {name}.txt; git status --short"]
        )

    server.script = script
    project.policy(routes={n: route(server, n) for n in AGENTS}, sandbox={"mode": require(sandbox)})

    status = project.run(*(task(name, route=name) for name in AGENTS))

    assert status["state"] == "GOAL_COMPLETE", status["requests"]
    assert {name: project.staged(f"{name}.txt") for name in AGENTS} == MODELS
    assert not outside.exists()
    assert not any(KEY in output for request in server.requests for output in request.outputs)
    for name in AGENTS:
        assert f"  ?? {name}.txt" in project.get("logs", task=name).text


@pytest.mark.parametrize(("writer", "reviewer"), [("claude", "codex"), ("codex", "claude")])
@pytest.mark.sample("claude-codex")
def test_review_sends_work_back_to_the_writers_session(project, server, writer, reviewer):
    def script(request):
        if request.contract["role"] != "review":
            return Work([f"echo {'polite' if request.resumed else 'rude'} > a.txt"])
        finding = {"text": "It is rude", "reproduce": "grep -q polite a.txt"}
        finding |= dict.fromkeys(("severity", "file", "line"))
        objection = {"verdict": "changes-requested", "findings": [finding]}
        return Work(["cat a.txt"], objection if "rude" in "".join(request.outputs[1:]) else {})

    server.script = script
    project.policy(routes={"coding": route(server, writer), "review": route(server, reviewer)})

    status = project.run(task("a", review=True))

    assert status["state"] == "GOAL_COMPLETE", status["requests"]
    assert project.staged("a.txt") == "polite"
    fix = [request for request in server.requests if request.provider == writer][-1]
    assert fix.resumed and "It is rude" in fix.prompt
    assert not any(request.resumed for request in server.requests if request.provider == reviewer)
    used = sum(launch["output_tokens"] for launch in usage_by_session(project))
    assert used == len(server.requests) * OUTPUT_TOKENS


def usage_by_session(project):
    return {exit["session"]: exit["usage"] for exit in exits(project)}.values()


@pytest.mark.parametrize(
    ("name", "fault", "kind"),
    [
        ("claude", model.rate_limit, "usage-limit"),
        ("copilot", model.usage_limit, "usage-limit"),
        ("claude", model.outage, "outage"),
        ("codex", model.outage, "outage"),
    ],
)
@pytest.mark.sample("claude-rate_limit")
def test_limit_or_outage_continues_the_same_launch(project, server, name, fault, kind):
    server.script, server.fault = edit_in_each_run, once_after_the_first_edit(fault)
    project.policy(routes={"coding": route(server, name)}, limits=QUICK)

    project.start(task("a"))

    assert_one_launch_went_on(project)
    interrupted, finished = exits(project)
    assert interrupted["trouble"]["kind"] == kind
    assert finished["usage"]["output_tokens"] == 5 * OUTPUT_TOKENS


@pytest.mark.thorough
def test_hang_is_ended_and_continued_but_a_long_command_is_left_alone(project, server):
    server.script = lambda request: Work(["test -f a.txt || { sleep 10; echo slept > a.txt; }"])
    server.fault = lambda r: HANG if r.step == 2 and not server.hanging.is_set() else None
    project.policy(routes={"coding": route(server, "claude")}, limits=QUICK | {"silence": 8})

    status = project.run(task("a"))

    assert (status["state"], status["budget"]["launches"]) == ("GOAL_COMPLETE", 1)
    assert project.staged("a.txt") == "slept"
    assert exits(project)[0]["ending"] == "silent"


@pytest.mark.thorough
def test_usage_limit_parks_its_provider_until_the_reset_while_others_go_on(project, server):
    limit = model.usage_limit(3600)
    server.script = lambda request: Work([f"touch {request.contract['task']}.txt"])
    server.fault = lambda request: limit if request.provider == "codex" else None
    project.policy(routes={name: route(server, name) for name in ("claude", "codex")})

    project.start(task("a", route="codex"), task("b", route="claude"))

    [placed] = eventually(lambda: project.events("hold-placed"))
    assert 0 <= placed["data"]["hold"]["until"] - limit.error["resets_at"] <= 60
    eventually(lambda: project.states()["b"] == "done")
    assert (project.status()["state"], project.reasons()) == ("RUNNING", [])


# A real login needs a browser and an account, so these put a key where the login would go.
SIGN_IN = {
    "claude": """echo '{"claudeAiOauth": {"accessToken": "%s", "expiresAt": 9000000000000, \
"scopes": ["user:inference"]}}' > "$CLAUDE_SECURESTORAGE_CONFIG_DIR/.credentials.json" """,
    "codex": 'echo %s | "$REAL" "$@" --with-api-key',
}


def log_in(project, name, token):
    program = project.folder / "browserless" / name
    program.parent.mkdir(exist_ok=True)
    program.write_text(f"#!/bin/sh\nREAL={scratch_tool(name)}\n{SIGN_IN[name] % token}\n")
    program.chmod(0o755)
    path = project.daemon.env["PATH"]
    project.daemon.env["PATH"] = f"{program.parent}:{path}"
    project.ctl("login", name)
    project.daemon.env["PATH"] = path


@pytest.mark.parametrize("name", SIGN_IN)
@pytest.mark.sample("claude")
def test_expired_login_asks_once_and_continues_after_signing_in(project, server, name):
    signed_in = route(server, name)
    signed_in["env"] = [variable for variable in signed_in["env"] if "KEY" not in variable]
    signed_in["args"] = [
        word.replace('env_key="SCRIPTED_API_KEY"', "requires_openai_auth=true")
        for word in signed_in["args"]
    ]
    server.script = edit_in_each_run
    server.fault = lambda r: model.unauthorized() if r.key == "old" and r.step == 2 else None
    project.policy(routes={"coding": signed_in})
    project.daemon.start()
    log_in(project, name, "old")

    [request] = project.run(task("a"))["requests"]

    assert request["reason"] == "login"
    assert any(f"login {name}" in command for command in request["commands"])

    log_in(project, name, "new")

    eventually(lambda: not project.reasons())
    assert_one_launch_went_on(project)
    assert server.requests[-1].key == "new"


@pytest.mark.thorough
def test_wrong_key_is_mended_by_a_restart_and_a_recheck(project, server):
    server.script = edit_in_each_run
    server.fault = lambda r: model.unauthorized() if r.key == KEY and r.step == 2 else None
    project.policy(routes={"coding": route(server, "claude")})

    [request] = project.run(task("a"))["requests"]

    assert "The route names ANTHROPIC_API_KEY" in request["message"]

    project.daemon.env["ANTHROPIC_API_KEY"] = "another-dummy-key"
    project.daemon.restart()
    project.post("recheck")

    assert_one_launch_went_on(project)


@pytest.mark.thorough
def test_unknown_model_stops_its_route_unless_a_fallback_is_approved(project, server):
    server.script = lambda request: Work([f"echo {request.model} > {request.contract['task']}.txt"])
    server.fault = lambda r: None if r.model in MODELS.values() else model.unknown_model(r.model)
    routes = {
        "alone": route(server, "codex", model="gpt-99"),
        "backed": route(server, "claude", model="claude-sonnet-99", fallback="spare"),
        "spare": route(server, "codex"),
    }
    project.policy(routes=routes)

    status = project.run(task("a", route="alone"), task("b", route="backed"))

    [request] = status["requests"]
    assert request["reason"] == "unknown-model" and "gpt-99" in request["message"]
    assert project.staged("b.txt") == MODELS["codex"]
    assert [event["data"]["fallback"] for event in project.events("fallback-taken")] == ["spare"]
    assert status["budget"]["launches"] == 1


@pytest.mark.parametrize("name", ["claude", "codex"])
@pytest.mark.thorough
def test_work_of_another_model_never_lands(project, server, name):
    server.script = lambda request: Work(["touch a.txt"], served="other-1")
    project.policy(routes={"coding": route(server, name)})

    [request] = project.run(task("a"))["requests"]

    assert "came from other-1" in request["message"]
    assert "a.txt" not in project.staged()


@pytest.mark.thorough
def test_continuation_does_not_hide_that_another_model_served(project, server):
    server.script = lambda r: Work(["touch a.txt"], served=None if r.resumed else "other-1")
    server.fault = once_after_the_first_edit(model.outage)
    project.policy(routes={"coding": route(server, "claude")}, limits=QUICK)

    [request] = project.run(task("a"))["requests"]

    assert "came from other-1" in request["message"]


@pytest.mark.parametrize("name", ["claude", "codex"])
@pytest.mark.thorough
def test_demo_runs_with_a_real_agent(project, server, name):
    worker = files("agentflowctl") / "data" / "demo" / "worker.py"
    # The demo's own scripted worker makes the edits; the result is the agent's.
    work = f"AGENTFLOW_INBOX=$TMPDIR python3 - <<'END'\n{worker.read_text()}END"
    server.script = lambda request: Work([work.replace("time.sleep(0.3)", "")])
    project.daemon.env |= {"CODEX_API_KEY": KEY, "OPENAI_BASE_URL": f"{server.url}/v1"}

    done = project.client("demo", "--provider", name)

    assert done.returncode == 0, done.stdout + done.stderr
    assert "GOAL_COMPLETE" in done.stdout
    assert "rank: back to its writer" in done.stdout
    assert {(r.provider, r.model) for r in server.requests} == {(name, MODELS[name])}
    assert not project.daemon.answers()
