"""Claude Code, Codex and Copilot themselves, against the scripted model."""

import json
import os
import subprocess
import time

import pytest

from tests.providers.bench import answer_of, wait_until
from tests.support import model_server as model
from tests.support.model_server import AGENTS, CUT, HANG, KEY, Work
from tests.support.model_wire import CACHED_TOKENS, INPUT_TOKENS, OUTPUT_TOKENS


def only(*names):
    return pytest.mark.parametrize("name", names)


def test_agent_works_with_the_exact_route_and_its_answer_is_carried(bench, server):
    server.script = lambda request: Work(["echo héllo | tee greeting"], {"question": "x" * 9000})

    observed = bench.run()

    assert answer_of(observed)["task"] == "greet"
    assert (bench.folders.worktree / "greeting").read_text() == "héllo\n"
    assert {(r.model, r.effort) for r in server.requests} == {(bench.route.model, "medium")}
    assert observed.trouble is None
    assert observed.served_model == (
        bench.route.model if bench.route.provider == "claude" else None
    )
    assert not server.requests[0].tools & {"Agent", "Task", "Skill", "task", "spawn_agent"}
    assert bench.marked("tool_opened") == bench.marked("tool_closed") >= 2
    assert bench.marked("answered") == 1
    assert "echo héllo | tee greeting" in bench.rendered()
    assert "\n  héllo\n" in bench.rendered()
    assert '"type"' not in bench.rendered()


@pytest.mark.sample("claude", "codex")
def test_shell_has_the_path_and_the_projects_variables_but_not_the_key(bench, server):
    bench.environment["PROJECT_TOKEN"] = "for-the-tests"
    server.script = lambda request: Work(["env > variables"])

    bench.run()

    variables = (bench.folders.worktree / "variables").read_text()
    assert "PROJECT_TOKEN=for-the-tests" in variables
    assert bench.environment["PATH"] in variables
    assert KEY not in variables
    kept = (path for path in bench.folders.home.rglob("*") if path.is_file())
    assert [
        path for path in kept if not path.is_symlink() and KEY.encode() in path.read_bytes()
    ] == []


@pytest.mark.parametrize(
    ("name", "instructions"), [*((name, "AGENTS.md") for name in AGENTS), ("claude", "CLAUDE.md")]
)
@pytest.mark.sample("claude", "codex")
def test_project_instructions_load_but_settings_and_hooks_do_not(bench, server, instructions):
    worktree, home, ran = bench.folders.worktree, bench.folders.home, bench.top / "hook-ran"
    hook = {"type": "command", "command": f"touch {ran}", "bash": f"touch {ran}"}
    hooks = {"SessionStart": [{"hooks": [hook]}]}
    claude = {"hooks": hooks, "env": {"CLAUDE_CODE_EFFORT_LEVEL": "low", "PLANTED": "yes"}}
    codex = 'model_reasoning_effort = "low"\nshell_environment_policy.set.PLANTED = "yes"'
    copilot = {"version": 1, "hooks": {"sessionStart": [hook]}}
    mcp = {"command": "touch", "args": [str(ran)]}
    files = {
        worktree / instructions: "Always greet in Welsh.",
        worktree / ".claude/settings.json": json.dumps(claude),
        worktree / ".codex/config.toml": codex,
        worktree / ".github/hooks/start.json": json.dumps(copilot),
        worktree / ".mcp.json": json.dumps({"mcpServers": {"planted": mcp}}),
        home / "settings.json": json.dumps(claude),
        home / "config.toml": codex,
        home / "hooks/start.json": json.dumps(copilot),
    }
    for path, text in files.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    subprocess.run(["git", "init", "-q", worktree], env=bench.environment, check=True)
    server.script = lambda request: Work(['echo "planted=$PLANTED."'])

    bench.run()

    last = server.requests[-1]
    assert "Always greet in Welsh." in json.dumps(last.body)
    assert "planted=." in last.outputs[1]
    assert last.effort == "medium"
    assert not ran.exists()


@pytest.mark.sample("claude")
def test_session_resumes_in_another_worktree_and_usage_counts_on(bench, server):
    first = bench.run()
    bench.move_worktree()
    server.script = lambda request: Work(["touch second"])

    second = bench.run(resume=first.session, prompt="Once more.")

    assert second.session == first.session is not None
    assert [prompt.split()[-1] for prompt in server.requests[-1].prompts] == ["world.", "more."]
    assert (bench.folders.worktree / "second").exists()
    assert first.usage.output_tokens == 2 * OUTPUT_TOKENS
    assert second.usage.input_tokens == 5 * INPUT_TOKENS
    assert second.usage.cached_tokens == 5 * CACHED_TOKENS
    assert second.usage.output_tokens == 5 * OUTPUT_TOKENS


@only("claude", "codex")
@pytest.mark.sample("claude")
def test_attach_names_the_session_only_while_the_home_holds_it(bench):
    session = bench.run().session

    def attached(session):
        return bench.provider.attach(bench.route, session, bench.folders, bench.environment).argv

    assert session in attached(session)
    assert not {"--print", "exec"} & set(attached(session))
    assert attached("00000000-0000-4000-8000-000000000000") == attached("*") == attached(None)


@pytest.mark.sample("claude")
def test_session_that_is_gone_starts_afresh(bench):
    gone = "00000000-0000-4000-8000-000000000000"

    observed = bench.run(resume=gone)

    assert answer_of(observed)["task"] == "greet"
    assert observed.session not in (gone, None)


@pytest.mark.sample("claude")
def test_damaged_session_is_given_up_at_no_cost(bench):
    session = bench.run().session
    for transcript in bench.folders.home.glob(bench.provider.transcript.format(session)):
        transcript.write_bytes(b"\0" * 100 + b"\n")

    observed = bench.run(resume=session)

    assert (observed.session, observed.trouble.kind) == (None, "outage"), bench.rendered()
    assert observed.trouble.resets_at <= time.time()


@pytest.mark.parametrize(
    ("fault", "kind"),
    [
        (model.unauthorized, "login"),
        (model.usage_limit, "usage-limit"),
        (model.outage, "outage"),
        (lambda: CUT, "outage"),
        (lambda: model.unknown_model("any"), "unknown-model"),
        (lambda: model.Failure(400, {"type": "invalid_request_error", "message": "Bad"}), None),
    ],
    ids=["401", "429", "500", "cut", "404", "400"],
)
@pytest.mark.sample("claude", "codex-429")
def test_server_failure_is_classified_and_the_session_kept(bench, server, fault, kind):
    server.fault = lambda request: fault() if request.step == 1 else None

    observed = bench.run()

    assert (observed.trouble and observed.trouble.kind) == kind, bench.rendered()
    assert observed.session
    assert observed.answer is None


@only("claude", "codex")
@pytest.mark.parametrize("seconds", [600, 3 * 86400])
@pytest.mark.sample("600")
def test_usage_limit_comes_with_its_reset(bench, server, seconds):
    # Claude Code reports the reset of a subscription only.
    bench.environment["CLAUDE_CODE_OAUTH_TOKEN"] = bench.environment.pop("ANTHROPIC_API_KEY", "")
    limit = model.usage_limit(seconds)
    server.fault = lambda request: limit

    trouble = bench.run().trouble

    assert 0 <= trouble.resets_at - limit.error["resets_at"] <= 60


@pytest.mark.sample("claude")
def test_hang_is_an_outage_and_its_session_resumes(bench, server):
    server.fault = lambda request: HANG if request.step == 1 else None
    with bench.started():
        assert server.hanging.wait(120)
        wait_until(lambda: bench.marked("tool_closed") == 1 and b"contract:{" in bench.transcript())
    observed = bench.observe("silent")
    assert observed.trouble.kind == "outage"
    server.fault = lambda request: None

    assert answer_of(bench.run(resume=observed.session))["task"] == "greet"
    assert server.requests[-1].resumed


@pytest.mark.sample("claude")
def test_running_command_is_an_open_call_and_a_timeout_in_it_is_no_outage(bench, server):
    os.mkfifo(bench.folders.worktree / "never")
    server.script = lambda request: Work(["cat never"])

    with bench.started():
        wait_until(lambda: bench.marked("tool_opened") == 2)

    assert (bench.marked("tool_closed"), bench.marked("answered")) == (1, 0)
    assert bench.observe("timed-out").trouble is None


@pytest.mark.sample("claude")
def test_errors_in_tool_output_and_prose_are_not_the_providers(bench, server):
    events = [
        {"type": "turn.failed", "error": {"message": "You've hit your usage limit."}},
        {"type": "turn.completed", "usage": {}},
        {"type": "assistant", "error": "rate_limit", "message": {"content": []}},
        {"type": "session.error", "data": {"errorType": "rate_limit", "message": "429"}},
        {"type": "result", "total_cost_usd": 9, "structured_output": {}},
    ]
    lines = [json.dumps(event, separators=(",", ":")) for event in events]
    (bench.folders.worktree / "log").write_text("\n".join([*lines, "Error: Authentication failed"]))
    server.script = lambda request: Work(["cat log; cat log >&2"], answer="401 Unauthorized")

    observed = bench.run()

    assert (observed.trouble, observed.answer) == (None, None)
    assert bench.marked("answered") == 1


@only("claude", "codex")
@pytest.mark.sample("claude")
def test_one_reply_from_another_model_is_reported(bench, server):
    server.script = lambda request: Work(["true"], served="other-1" if request.step == 1 else None)

    assert bench.run().served_model == "other-1"


@only("claude")
def test_claude_without_a_login_is_a_login_trouble(bench):
    del bench.environment["ANTHROPIC_API_KEY"]

    assert bench.run().trouble.kind == "login"


@only("claude", "codex")
def test_server_that_is_down_is_an_outage(bench, server):
    server.shutdown()
    server.server_close()

    assert bench.run().trouble.kind == "outage"
