import pytest
from hypothesis import given
from hypothesis import strategies as st

from agentflowd.core.ci.workflow_verdict import judge
from agentflowd.core.model.workflow_runs import Observation, WorkflowRun

OLD, NEW = "a" * 40, "b" * 40


def run(number, conclusion="success", **fields):
    usual = {
        "id": number,
        "workflow_id": 7,
        "path": ".github/workflows/ci.yml",
        "name": "CI",
        "event": "push",
        "commit": NEW,
        "status": "completed" if conclusion else "queued",
        "conclusion": conclusion,
        "url": f"runs/{number}",
    }
    return WorkflowRun(**usual | fields)


def state(*runs, **options):
    return judge("ci.yml", NEW, runs, **options).state


@pytest.mark.parametrize("name", ["ci.yml", ".github/workflows/ci.yml", "7", "CI"])
def test_workflow_is_known_by_file_path_id_or_name(name):
    assert judge(name, NEW, [run(1)]).state == "passed"


def test_workflow_that_never_started_is_missing_though_others_pass():
    assert state(run(1, path=".github/workflows/docs.yml")) == "missing"


def test_empty_set_of_workflows_proves_nothing():
    assert Observation(repository="a/b", commit=NEW, findings=()).state == "unavailable"


@pytest.mark.parametrize(
    ("conclusion", "expected", "broken"),
    [
        ("failure", "failed", True),
        ("timed_out", "failed", True),
        ("startup_failure", "failed", True),
        ("cancelled", "failed", False),
        ("neutral", "failed", False),
        ("stale", "failed", False),
        ("skipped", "missing", False),
        ("action_required", "pending", False),
        (None, "pending", False),
        ("triumphant", "unavailable", False),
    ],
)
def test_only_success_passes(conclusion, expected, broken):
    assert (state(run(1, conclusion)), run(1, conclusion).broken) == (expected, broken)


@pytest.mark.parametrize("status", ["paused", None])
def test_success_under_an_unknown_status_is_no_pass(status):
    assert state(run(1, status=status)) == "unavailable"


def test_push_and_pull_request_runs_must_both_pass():
    assert state(run(1), run(2, event="pull_request")) == "passed"
    assert state(run(1), run(2, None, event="pull_request")) == "pending"
    assert state(run(1, None), run(2, "failure", event="pull_request")) == "failed"


def test_two_runs_for_one_trigger_are_a_duplicate_once_both_end():
    assert state(run(1, "failure"), run(2, None)) == "pending"
    assert state(run(1, "failure"), run(2)) == "duplicate"
    assert state(run(1), run(2)) == "duplicate"


def test_name_that_two_workflows_share_is_a_duplicate():
    other = run(2, path=".github/workflows/other.yml", event="pull_request")
    assert judge("CI", NEW, [run(1), other]).state == "duplicate"


def test_skipped_and_replaced_runs_leave_the_verdict_to_the_others():
    assert state(run(1, "cancelled"), run(2), run(3, "skipped")) == "passed"
    assert state(run(1), run(2, "cancelled", event="pull_request")) == "failed"


def test_run_on_another_commit_is_drift_whatever_its_result():
    assert state(run(1, commit=OLD)) == state(run(1, "failure", commit=OLD)) == "drifted"


def test_deadline_ends_waiting_and_changes_no_verdict():
    assert state(expired=True) == state(run(1, None), expired=True) == "deadline"
    assert state(run(1), expired=True) == "passed"
    assert state(run(1, "failure"), expired=True) == "failed"


@given(st.permutations([run(1, "failure", commit=OLD), run(2, None)] * 2))
def test_old_red_and_new_pending_stay_pending_in_any_order(listing):
    assert state(*listing) == "pending"


@given(st.permutations([run(1, "failure"), run(1, None, attempt=2), run(1, attempt=2)]))
def test_last_attempt_counts_in_any_order(listing):
    assert state(*listing) == "passed"
