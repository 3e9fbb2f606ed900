import pytest

from agentflowd.core.model import Policy, Route
from agentflowd.core.model.route_rules import route_faults, served_matches
from agentflowd.core.plans.validation import policy_faults
from agentflowd.providers import RULES
from tests.simulation import by_hand

MODELS = {"claude": "claude-sonnet-5", "codex": "gpt-6-sol", "copilot": "gpt-5.4"}


def faults(provider, **changes):
    keys = {"model": MODELS.get(provider), "effort": "high"} | changes
    return list(route_faults("coding", Route(provider=provider, **keys), RULES))


@pytest.mark.parametrize(
    ("provider", "model"),
    [
        ("claude", "claude-sonnet-5"),
        ("claude", "claude-opus-4-7[1m]"),
        ("claude", "claude-unheard-of-12-20310101"),
        ("claude", "us.anthropic.claude-opus-4-6-v1:0"),
        ("claude", "claude-opus-4-5@20251101"),
        ("codex", "o3"),
        ("codex", "gpt-9.1-nova"),
        ("codex", "Qwen/Qwen3-Coder-480B"),
        ("copilot", "claude-sonnet-4.6"),
    ],
)
def test_exact_id_is_accepted_whether_or_not_we_know_it(provider, model):
    assert faults(provider, model=model) == []


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        (None, "missing"),
        *((alias, "alias") for alias in ("opus", "sonnet[1m]", "auto", "default", "Claude")),
        ("claude-3-7-sonnet-latest", "alias"),
        ("sonnet-5", "only part"),
        ("Claude-Sonnet-5", "only looks like"),
        ("claude_sonnet_5", "only looks like"),
        ("claude-sonnet-4.6", "Copilot's spelling"),
        ("claude sonnet 5", "look-alike"),
        ("claude\N{NON-BREAKING HYPHEN}sonnet-5", r"claude\u2011sonnet-5"),
        ("\N{CYRILLIC SMALL LETTER ES}laude-sonnet-5", "look-alike"),
        ("--model-5", "look-alike"),
    ],
)
def test_inexact_model_is_refused_with_place_cause_and_fix(model, cause):
    fault = faults("claude", model=model)[0]

    assert fault.startswith("routes.coding.model: ")
    assert cause in fault
    assert 'model = "claude-sonnet-5"' in fault


@pytest.mark.parametrize(
    ("provider", "model", "refused", "accepted"),
    [
        ("claude", "claude-sonnet-5", None, "xhigh"),
        ("claude", "claude-sonnet-5", "none", "max"),
        ("claude", "claude-sonnet-4-6", "xhigh", "max"),
        ("claude", "claude-opus-4-5-20251101", "max", "high"),
        ("claude", "claude-haiku-4-5", "low", "none"),
        ("claude", "claude-sonnet-4-20250514", "low", "none"),
        ("claude", "eu.anthropic.claude-opus-4-1-20250805-v1:0", "low", "none"),
        ("codex", "gpt-6-sol", "ultra", "max"),
        ("copilot", "gpt-5.4", "High", "high"),
    ],
)
def test_effort_that_the_cli_would_change_is_refused(provider, model, refused, accepted):
    [fault] = faults(provider, model=model, effort=refused)

    assert fault.startswith("routes.coding.effort: ")
    assert f'"{accepted}"' in fault
    assert faults(provider, model=model, effort=accepted) == []


@pytest.mark.parametrize(
    ("provider", "args"),
    [
        ("claude", ["--model", "opus"]),
        ("claude", ["--effort=low"]),
        ("claude", ["--fallback-model", "haiku"]),
        ("claude", ["--settings", "{}"]),
        ("claude", ["--"]),
        ("codex", ["-mo3"]),
        ("codex", ["-c", "model=o3"]),
        ("codex", ["-c", ' "model" = o3']),
        ("codex", ["-cmodel_reasoning_effort=low"]),
        ("codex", ["--config=agents.enabled=true"]),
        ("codex", ["--enable", "multi_agent_v2"]),
        ("codex", ["--profile", "cheap"]),
        ("copilot", ["--reasoning-effort", "low"]),
        ("copilot", ["--agent=other"]),
    ],
)
def test_args_cannot_override_the_route(provider, args):
    [fault] = faults(provider, args=args)

    assert fault.startswith("routes.coding.args: ")


def test_args_and_variables_that_leave_the_route_alone_are_accepted():
    assert faults("claude", args=["--max-turns", "50"], env=["ANTHROPIC_BASE_URL"]) == []
    assert faults("codex", args=["-c", "model_provider=own", "-c", "model_verbosity=low"]) == []


@pytest.mark.parametrize(
    ("provider", "variable"),
    [
        ("claude", "CLAUDE_CODE_EFFORT_LEVEL"),
        ("claude", "ANTHROPIC_DEFAULT_OPUS_MODEL"),
        ("codex", "CODEX_HOME"),
        ("copilot", "COPILOT_PROVIDER_WIRE_MODEL"),
    ],
)
def test_variables_cannot_override_the_route(provider, variable):
    [fault] = faults(provider, env=[variable])

    assert fault.startswith(f"routes.coding.env: {variable}")


def test_only_a_command_route_has_a_command():
    assert faults("command", command=["./work", "--model"], effort=None) == []
    assert "the program is missing" in faults("command")[0]
    assert "NUL" in faults("command", command=["a\0"])[0]
    assert faults("claude", command=["./work"])[0].startswith("routes.coding.command: ")


@pytest.mark.parametrize(
    ("model", "served", "matches"),
    [
        ("claude-sonnet-5", "claude-sonnet-5", True),
        ("claude-sonnet-5[1m]", "claude-sonnet-5", True),
        ("claude-opus-4-5", "claude-opus-4-5-20251101", True),
        ("gpt-5.4", "gpt-5.4-2026-03-05", True),
        ("us.anthropic.claude-opus-4-5-20251101-v1:0", "claude-opus-4-5-20251101", True),
        ("claude-opus-4-5@20251101", "claude-opus-4-5-20251101", True),
        ("claude-opus-4-5-20251101", "claude-opus-4-5-20260101", False),
        ("claude-opus-5", "claude-opus-5-6", False),
        ("gpt-5.4", "gpt-5.4-mini", False),
        ("gpt-5.4", "gpt-5-4", False),
    ],
)
def test_served_model_is_the_routes_or_a_snapshot_of_it(model, served, matches):
    assert served_matches(Route(provider="claude", model=model), served) is matches


@pytest.mark.parametrize("key", ["env", "hosted_env"])
def test_the_sandboxs_variables_cannot_override_a_route_either(key):
    def faults(name):
        policy = {"routes": {"coding": by_hand.ROUTE}, "sandbox": {key: [name]}}
        return list(policy_faults(Policy.model_validate(policy), RULES))

    [fault] = faults("CLAUDE_CODE_EFFORT_LEVEL")

    assert f"sandbox.{key}: CLAUDE_CODE_EFFORT_LEVEL" in fault
    assert not faults("DATABASE_URL")
