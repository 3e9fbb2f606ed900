"""What a listing of workflow runs says about one commit. Acting on it is the gate's job."""

from collections import Counter
from collections.abc import Sequence

from agentflowd.core.model.workflow_runs import Observation, State, WorkflowFinding, WorkflowRun


def judged(
    seen: Observation, workflows: Sequence[str], listing: Sequence[WorkflowRun]
) -> Observation:
    findings = (judge(name, seen.commit, listing, expired=seen.expired) for name in workflows)
    return seen.model_copy(update={"findings": tuple(findings)})


def judge(
    workflow: str, commit: str, listing: Sequence[WorkflowRun], *, expired: bool = False
) -> WorkflowFinding:
    """The state of one workflow on one commit. The listing's order and repeats do not matter."""
    listed = [run for run in _last_attempts(listing) if run.belongs_to(workflow)]
    ours = [run for run in listed if run.commit == commit]
    runs = tuple(run for run in ours if run.conclusion != "skipped" and not _replaced(run, ours))
    state, detail = _verdict(runs)
    if ours and not runs:
        detail = "every run was skipped"
    elif listed and not ours:
        state, detail = "drifted", f"GitHub lists only a run on {listed[-1].commit[:12]}"
    finding = WorkflowFinding(workflow=workflow, state=state, detail=detail, runs=runs)
    return finding.at_deadline() if expired else finding


def _verdict(runs: Sequence[WorkflowRun]) -> tuple[State, str]:
    if not runs:
        return "missing", "no run has started"
    if len(paths := {run.path for run in runs}) > 1:
        return "duplicate", f"the name fits {' and '.join(sorted(paths))}: give the file's name"
    by_state = {run.state: run for run in runs}
    # A push and a pull request may each start a run. Two from one trigger leave open which counts.
    (event, _), count = Counter(run.trigger for run in runs).most_common(1)[0]
    if count > 1 and "pending" not in by_state:
        return "duplicate", f"{count} runs for one {event}: " + ", ".join(map(_told, runs))
    if count == 1 and (run := by_state.get("failed")):
        return "failed", _told(run)
    if run := by_state.get("unavailable"):
        return "unavailable", f"unknown status {run.status!r} with conclusion {run.conclusion!r}"
    if run := by_state.get("pending"):
        return "pending", _told(run)
    return "passed", ", ".join(run.url for run in runs)


def _told(run: WorkflowRun) -> str:
    return f"{run.conclusion or run.status} at {run.url}"


def _last_attempts(listing: Sequence[WorkflowRun]) -> list[WorkflowRun]:
    """A listing that changes between its pages can show one run twice."""
    ordered = sorted(listing, key=lambda run: (run.id, run.attempt, run.status == "completed"))
    return list({run.id: run for run in ordered}.values())


def _replaced(run: WorkflowRun, others: Sequence[WorkflowRun]) -> bool:
    """A concurrency group cancels a run when a newer one starts."""
    return run.conclusion == "cancelled" and any(
        other.id > run.id and other.path == run.path for other in others
    )
