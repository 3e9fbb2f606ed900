import pytest

from agentflowd.core.flow import phases
from agentflowd.core.model import Decision
from agentflowd.core.model.facts import Node
from agentflowd.core.owner import answers, cancel_skip_reject
from agentflowd.core.proof import audit
from tests.simulation.by_hand import OWNER, task

ROOT = Node(id="", parent=None, closed=False)
A = Node(id="a", parent="", closed=True)


def entries(run):
    return {t.id: (t.result, t.disposition, t.blocks) for t in audit.audit(run.root).tasks}


@pytest.mark.parametrize(
    "listing",
    [
        pytest.param([], id="empty"),
        pytest.param([ROOT], id="truncated"),
        pytest.param([A], id="rootless"),
        pytest.param([ROOT, A, A], id="a task twice"),
        pytest.param([ROOT, Node(id="a", parent="gone", closed=True)], id="a missing parent"),
        pytest.param([ROOT, Node(id="a", parent="a", closed=True)], id="a cycle"),
    ],
)
def test_a_listing_that_proves_nothing_is_unavailable_not_finished(drive, listing):
    run = drive(task("a"))
    run.listing = lambda root: listing
    run.finish_all()
    assert (run.phase, audit.audit(run.root).status) == ("USER_ACTION_REQUIRED", "unavailable")

    run.listing = audit.own_listing
    run.do(answers.recheck)

    assert (run.phase, audit.audit(run.root).status) == ("GOAL_COMPLETE", "complete")


def test_open_work_under_a_closed_parent_keeps_the_root_incomplete(drive):
    run = drive(task("a"))
    run.listing = lambda root: [ROOT, A, Node(id="old-gate", parent="a", closed=False)]

    run.finish_all()

    found = audit.audit(run.root)
    assert (run.phase, found.status) == ("USER_ACTION_REQUIRED", "incomplete")
    assert found.blocking == ["old-gate"]


def test_a_later_audit_finds_work_reopened_after_the_root_closed(drive):
    run = drive(task("a"))
    run.finish_all()
    closed = Node(id="", parent=None, closed=True)

    def status(*listing):
        return audit.audit(run.root, listing=listing).status

    assert status(closed, A) == "complete"
    assert status(closed, Node(id="a", parent="", closed=False)) == "incomplete"
    assert status() == audit.audit(run.root, graph_answers=False).status == "unavailable"


def test_a_task_closed_by_hand_is_not_done(drive):
    run = drive(task("a"))
    run.listing = lambda root: [ROOT, A]

    run.do(cancel_skip_reject.cancel_task, run["a"])
    run.do(phases.start)  # The listing that the preflight took stands until the owner goes on.

    assert run.root.flaws == {"a": "closed-by-hand"}
    assert run.phase == "USER_ACTION_REQUIRED"


def test_nothing_ready_is_not_success(drive):
    run = drive({"id": "sign-off", "class": "external_wait"}, task("a", needs=["sign-off"]))
    assert (run.phase, run.root.spent) == ("USER_ACTION_REQUIRED", 0)
    assert audit.audit(run.root).blocking == ["sign-off", "a"]

    run.do(answers.answer, run.request, "Legal agreed", "owner")

    assert "Legal agreed" in run.launch("a").grant.handoff


def test_a_disposition_keeps_the_original_failure_on_record(drive):
    run = drive(task("a"), task("b", needs=["a"]), failing=["check a"])
    run.finish_all()
    assert run.refusal(cancel_skip_reject.skip, run["a"], Decision(by="owner")) == "no-decision"

    run.do(cancel_skip_reject.skip, run["a"], OWNER)

    assert entries(run) == {"a": ("failed", "skipped", False), "b": (None, None, True)}
    assert "Not done" in run.launch("b").grant.handoff


def test_a_skip_can_take_its_dependants_along(drive):
    run = drive(task("a"), task("b", needs=["a"]), task("c", needs=["b"]), task("d"))

    run.do(cancel_skip_reject.skip, run["a"], OWNER, with_dependants=True)
    run.finish("d")

    assert (run.phase, run.root.spent) == ("GOAL_COMPLETE", 2)


def test_skipping_a_grouping_leaves_no_open_work_under_it(drive):
    run = drive({"id": "g"}, task("a", parent="g"), task("b", needs=["g"]))

    run.do(cancel_skip_reject.skip, run["g"], OWNER)

    assert (entries(run)["a"], run.running) == ((None, "skipped", False), ["b"])


def test_skipping_a_reopened_task_does_not_hide_that_its_landed_work_fails(drive):
    run = drive(task("a"), task("b", needs=["a"]))
    run.finish("a")
    run.failing.add("check a")
    run.finish("b")
    run.do(answers.retry, run["a"], "", (), "owner")

    run.do(cancel_skip_reject.skip, run["a"], OWNER)

    assert (run.phase, run.reasons) == ("USER_ACTION_REQUIRED", ["final-check"])


def test_resuming_a_finished_root_touches_nothing(drive):
    run = drive(task("a"))
    run.finish_all()
    before = len(run.journal)

    run.do(phases.start)

    assert len(run.journal) == before
