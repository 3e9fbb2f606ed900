"""A result may be a megabyte long. What is shown and handed on of it is not."""

import pytest

from tests.simulation.by_hand import ByHand, task

LONG = "First. " + "word " * 60_000 + "Last."


@pytest.mark.parametrize(
    "result",
    [{"outcome": "blocked", "question": LONG}, {"outcome": "failed", "summary": LONG}],
    ids=["question", "failure"],
)
def test_a_request_quotes_the_two_ends_of_a_long_text(result):
    run = ByHand(task("a"), policy={"limits": {"same_approach_failures": 1}})

    run.finish("a", **result)

    message = run.request.message
    assert len(message) < 9_000
    assert all(words in message for words in ("First.", "characters are left out", "Last."))


def test_a_long_report_does_not_crowd_a_short_one_out_of_a_handoff():
    run = ByHand(task("a"), task("b"), task("c", needs=["a", "b"]))

    run.finish("a", summary=LONG, findings=[LONG], remainingRisks=[LONG])
    run.finish("b", summary="The client is in b.txt.")

    handoff = run.launch("c").grant.handoff
    assert len(handoff) < 70_000
    assert "> The client is in b.txt." in handoff
    assert run["a"].report.summary == LONG


def test_every_finding_reaches_the_writer_beside_a_long_one():
    run = ByHand(task("a", review=True))
    run.finish("a", summary=LONG)
    assert len(run.launch("a", "standards").grant.handoff) < 70_000

    objection = {"verdict": "changes-requested", "findings": [LONG, "A leak", LONG]}
    run.reviewed("a", objection)

    handoff = run.launch("a").grant.handoff
    assert len(handoff) < 70_000
    assert "- A leak" in handoff
