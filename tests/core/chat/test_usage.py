import json

import pytest

from agentflowd.core.chat import codeburn, usage
from agentflowd.core.common import Refusal
from agentflowd.core.model.chat_records import UsageRecord
from agentflowd.views.usage import root_usage
from tests.simulation.by_hand import task

SESSION = "7d0c1f52-aaaa-4bbb-8ccc-0123456789ab"


def record(source, **figures):
    return UsageRecord(provider="copilot", source=source, **figures)


def report(*sessions, **fields):
    named = "".join(f"-my repo/{each} on 2030-01-31: $4.10 (no edit turns); " for each in sessions)
    finding = {
        "title": "7 possibly low-worth expensive sessions",
        "explanation": f"Weak signals: {named}+2 more.",
        "estimatedSavingsUSD": 12.5,
    }
    return {"findings": [finding | fields]}


def joined(run, *reports):
    _, sessions = codeburn.read({str(n): json.dumps(each) for n, each in enumerate(reports)})
    return codeburn.join([run.root], sessions)


def test_an_estimate_never_stands_in_for_actual_usage(drive):
    run = drive(task("a"))
    for source in ("config", "list-price", "estimate"):
        assert run.refusal(usage.record, record(source, actual=50)) == "not-authoritative"
    assert run.refusal(usage.record, record("dashboard")) == "no-figure"

    run.do(usage.record, record("config", allowance=30, estimated=99))
    assert usage.credits(run.root)["copilot"].overshoot is None

    run.do(usage.record, record("dashboard", actual=42.5))
    assert usage.credits(run.root)["copilot"] == usage.Credits(30, 42.5, "dashboard", 99, 12.5)


def test_a_resumed_sessions_running_totals_are_not_counted_twice(drive):
    run = drive(task("a"), failing=["check a"])
    for tokens, dollars in ((1000, 1.0), (1500, 1.25)):
        total = {"input_tokens": tokens, "list_price_usd": dollars}
        run.now += 30
        run.finish("a", exit={"session": SESSION, "usage": total})

    found = root_usage(run.root, run.now + 999)

    assert [launch.usage.input_tokens for launch in found.launches] == [1000, 500]
    assert (found.input_tokens, found.estimated_usd, found.credits) == (1500, 1.25, {})
    assert (found.sessions, found.repeated_approaches, found.completed_tasks) == (1, 1, 0)
    assert found.elapsed_seconds == 60


@pytest.mark.parametrize("fields", [{}, {"id": "low-worth-sessions", "basis": "measured"}])
def test_both_report_versions_are_read(fields):
    [finding], _ = codeburn.read({"r": json.dumps(report(SESSION, **fields))})

    assert (finding.kind, finding.heuristic_savings_usd) == ("low-worth-sessions", 12.5)
    assert (finding.sessions, finding.unnamed_sessions) == ([SESSION], 2)


def test_a_review_without_edits_is_a_delivery_not_waste(drive):
    run = drive(task("a", review=True))
    run.finish("a")
    run.finish("a", "standards", exit={"session": SESSION})

    ours, other = joined(run, report(SESSION, "a-chat-of-the-owner"))

    assert (ours.standing, ours.task, ours.launch) == ("delivery", "a", "L2")
    assert other.standing == "observation"


@pytest.mark.parametrize(
    "answer",
    [
        pytest.param({"silent": True}, id="no result"),
        pytest.param({"task": "b"}, id="another task's"),
        pytest.param({"contractDigest": "sha256:0"}, id="a mismatched digest"),
        pytest.param({"outcome": "failed"}, id="a failure"),
        pytest.param({"exit": {"session": SESSION, "ending": "lost"}}, id="not consumed"),
    ],
)
def test_a_record_shaped_like_a_result_is_only_an_observation(drive, answer):
    run = drive(task("a"))
    run.finish("a", **{"exit": {"session": SESSION}} | answer)

    [found] = joined(run, report(SESSION))

    assert (found.standing, found.task, found.result_digest) == ("observation", "a", None)


@pytest.mark.parametrize(
    ("listing", "standing"),
    [
        ([{"sessionId": SESSION, "provider": "claude", "cost": 4}], "delivery"),
        ([{"sessionId": SESSION, "provider": "codex", "cost": 4}], "observation"),
        ([{"sessionId": f"rollout-2030-01-31T10-00-00-{SESSION}", "cost": 4}], "delivery"),
        ({"sessions": [{"Session ID": SESSION, "Cost (USD)": 4}]}, "delivery"),
    ],
)
def test_listed_sessions_join_on_session_and_provider(drive, listing, standing):
    run = drive(task("a"))
    run.finish("a", exit={"session": SESSION})

    [found] = joined(run, listing)

    assert (found.standing, found.estimated_cost_usd) == (standing, 4)


@pytest.mark.parametrize("text", ["", "{}", "[1]", '{"findings": [{}]}', "[" * 9999])
def test_a_file_that_is_no_report_is_refused_by_name(text):
    with pytest.raises(Refusal, match=r"notes\.json is not the JSON of"):
        codeburn.read({"notes.json": text})
