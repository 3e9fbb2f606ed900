"""What becomes of a finished launch. Validating a result and spending its contract are one step."""

from agentflowd.core.common import Refusal, Value, digest, plain, some
from agentflowd.core.common.text import abridged, quoting
from agentflowd.core.flow import attempts, requests
from agentflowd.core.launch import result_validation
from agentflowd.core.model import Events, Launch, Reason, Root, Task, Work
from agentflowd.core.model.events.launches import LaunchEnded
from agentflowd.core.model.events.tasks import (
    Guided,
    Setback,
    TaskReleased,
    WorkKept,
    WorkSubmitted,
)
from agentflowd.core.model.facts import MAX_ASKED_CHARS, Change, Exit, WorkerOutput
from agentflowd.core.model.records import Report
from agentflowd.core.model.task_state import LaunchOutcome
from agentflowd.core.model.worker_result import Result
from agentflowd.core.proof import changes_to_tests, ignored_files, review, write_boundary


class Diff(Value):
    """What git says of a kept commit."""

    work: Work
    changes: tuple[Change, ...] = ()
    markers: tuple[str, ...] = ()
    rewired: tuple[str, ...] = ()  # Manifests and sources whose part about tests changed.
    in_submodules: tuple[str, ...] = ()  # Written or deleted there, which no commit can hold.
    leaving_links: tuple[tuple[str, str], ...] = ()  # Each with its target.


def consume(root: Root, launch: Launch, output: WorkerOutput, diff: Diff | None) -> Events:
    """`diff` is None for a review pass, whose worktree is read-only."""
    task, exit = root.tasks[launch.task], launch.exit
    assert exit
    gone = output.gone or exit.ending == "gone"
    # Where nothing was saved, the work of the attempt before stays the task's. The base itself
    # comes back when no worker ran.
    unsaved = gone or (task.work and diff and diff.work.commit == diff.work.base)
    if diff and launch.generation == task.generation and (diff.changes or not unsaved):
        yield WorkKept(task=task.id, work=diff.work)
    if launch.stopping or not attempts.holds_claim(root, launch):
        yield LaunchEnded(launch=launch.id, outcome="stopped")
    elif gone:
        # Nobody is at fault. The next claim's generation fences whatever may still be running.
        yield LaunchEnded(launch=launch.id, outcome="lost")
        if not launch.axis:
            yield TaskReleased(task=task.id)
    elif exit.ending == "not-started" or exit.trouble:
        yield LaunchEnded(launch=launch.id, outcome="unstarted")
        if not launch.axis:
            yield TaskReleased(task=task.id)
        if not exit.trouble:
            message = f"The worker could not start. {exit.last_words}"
            yield from requests.park(root, task, Reason.LAUNCH_BLOCKED, message.strip())
    elif failure := _failure_to_answer(exit, output):
        yield LaunchEnded(launch=launch.id, outcome="failed")
        yield from _fail(root, launch, *failure)
    else:
        yield from _consume_result(root, launch, output, diff)


def submit(root: Root, task: Task, diff: Diff, report: Report) -> Events:
    """Pass a completed result's work on to its checks, if git agrees that it may go there."""
    if fault := diff_fault(root, task, diff):
        yield from attempts.send_back(root, task, *fault)
    else:
        judge = changes_to_tests.unnamed(root, task, diff.changes, diff.rewired)
        yield WorkSubmitted(task=task.id, report=report, judge_changes=judge)


def diff_fault(root: Root, task: Task, diff: Diff) -> tuple[Setback, str] | None:
    if outside := write_boundary.trespasses(root, task, diff.changes):
        return "outside-writes", (
            f"The work changes paths outside its write boundary: {plain(some(outside, 30))}. "
            f"Put each back as it is in commit {diff.work.base}, or remove it if it is new."
        )
    if diff.in_submodules:
        return "outside-writes", (
            f"The work changes {plain(some(diff.in_submodules, 30))} inside a submodule, which no "
            f"task can change. Those edits are set aside in {diff.work.ref}.submodules. Do without "
            "them, or answer `blocked` and say what the submodule needs."
        )
    if diff.leaving_links:
        shown = plain(some([f"{path} -> {target}" for path, target in diff.leaving_links]))
        return "link-leaves-repository", (
            f"These symbolic links are absolute or lead out of the repository's files, so they "
            f"would not work in another clone: {shown}. Make each relative and keep it inside, or "
            "remove it."
        )
    if diff.markers:
        return "conflict-markers", f"Conflict markers are left in {plain(some(diff.markers))}."
    if is_empty(task, diff):
        feedback = "The result says `completed`, but no file was changed."
        return "empty-diff", ignored_files.added_to(feedback, diff.work)
    return None


def is_empty(task: Task, diff: Diff) -> bool:
    """Research and reviews need change nothing, and git may have done all of a merge."""
    return not diff.changes and task.spec.task_class == "coding" and not task.chore


def _consume_result(root: Root, launch: Launch, output: WorkerOutput, diff: Diff | None) -> Events:
    task = root.tasks[launch.task]
    try:
        result = result_validation.validate(root, launch, output)
    except Refusal as refusal:
        yield LaunchEnded(launch=launch.id, outcome="invalid", refusal=refusal.reason)
        message = f"The result of launch {launch.id} was refused ({refusal.reason}): {refusal}."
        yield from _ask(root, launch, Reason.INVALID_RESULT, message)
        return
    outcome = _outcome(root, launch, result, diff)
    spent = digest(output.result or b"")
    yield LaunchEnded(launch=launch.id, outcome=outcome, result_digest=spent)
    if result.outcome == "blocked":
        yield from _ask(root, launch, Reason.QUESTION, abridged(result.question, MAX_ASKED_CHARS))
    elif result.outcome == "failed":
        parts = (result.summary, *(c.evidence for c in result.acceptance), *result.remaining_risks)
        said = "\n".join(filter(None, parts))
        feedback = quoting("The worker reported `failed`.", abridged(said, MAX_ASKED_CHARS), "")
        yield from _fail(root, launch, "worker-failed", feedback)
    elif not diff:
        yield from review.record_verdict(root, launch, result)
    else:
        yield from submit(root, task, diff, result.report)
        if outcome == "changes-requested":
            yield from review.task_objects(root, task, result)


def _outcome(root: Root, launch: Launch, result: Result, diff: Diff | None) -> LaunchOutcome:
    if result.outcome != "completed":
        return result.outcome
    if diff and diff_fault(root, root.tasks[launch.task], diff):
        return "failed"
    return result.verdict if launch.role == "review" and result.verdict else "accepted"


def _failure_to_answer(exit: Exit, output: WorkerOutput) -> tuple[Setback, str] | None:
    ending = abridged(exit.last_words, MAX_ASKED_CHARS)
    if exit.ending == "timed-out":
        return "timeout", quoting("The worker ran out of time.", ending)
    if exit.ending == "silent":
        return "timeout", quoting("The worker fell silent, and was ended.", ending)
    if output.result is None and not (output.unreadable or output.holds_secret):
        return "no-result", quoting(
            f"The worker exited with status {exit.status} and no result.", ending
        )
    return None


def _fail(root: Root, launch: Launch, setback: Setback, feedback: str) -> Events:
    if launch.axis:
        yield from _ask(root, launch, Reason.REVIEW_UNAVAILABLE, feedback)
    else:
        yield from attempts.send_back(root, root.tasks[launch.task], setback, feedback)


def _ask(root: Root, launch: Launch, reason: Reason, message: str) -> Events:
    task = root.tasks[launch.task]
    if launch.axis:
        message = f"The {launch.axis} review gave no verdict. {message}"
        yield from requests.park(root, task, Reason.REVIEW_UNAVAILABLE, message)
        return
    yield TaskReleased(task=task.id)
    if reason is Reason.INVALID_RESULT:
        yield Guided(task=task.id, text=message)
    yield from requests.park(root, task, reason, message)
