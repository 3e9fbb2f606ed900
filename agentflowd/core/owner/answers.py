"""Which commands answer a request, and what `answer`, `retry` and `recheck` do."""

from collections.abc import Sequence

from agentflowd.core.common import Refusal
from agentflowd.core.flow import attempts, phases, requests
from agentflowd.core.launch import budget
from agentflowd.core.model import Decision, Events, Reason, Root, Task
from agentflowd.core.model.events.launches import InterruptionsForgiven
from agentflowd.core.model.events.root import Answered, BaselineSettled, RequestClosed
from agentflowd.core.model.events.tasks import Guided, TaskReleased, WorkSubmitted
from agentflowd.core.model.reasons import (
    APPROVE_BEADS,
    ATTEST,
    GUIDED_RETRY,
    RECHECK,
    RETRY,
    SKIP,
    Trait,
)
from agentflowd.core.model.records import Report, Request
from agentflowd.core.model.stages import Done, Dropped, Waiting
from agentflowd.core.proof import reopening, review, rows
from agentflowd.core.staging import merge_queue

_ASSENT = ("approve", "approved", "accept", "proceed", "yes")


def offered_commands(root: Root, request: Request) -> list[str]:
    """Each one would be accepted."""
    subject = (request.topic or "").partition(":")[2]
    fields = {"id": request.id, "task": request.task, "subject": subject, "root": root.id}
    attestable = False
    if request.reason is Reason.LAUNCH_CAP:
        fields["enough"] = str(budget.enough(root))
    if request.reason is Reason.EVIDENCE_NEEDED:
        owned = rows.of_task(root, root.tasks[request.task]) if request.task else rows.of_root(root)
        placed = next(placed for placed in owned if placed.key == subject)
        row, attestable = placed.row, placed.means == "outside"
        fields["needs"] = f"--evidence-lane {row.needed_lane} --evidence-scope {row.scope}"
    fields["plan"] = f"--beads {root.id}" if root.approval.source else "PLAN_FILE"
    task = root.tasks.get(request.task or "")
    fits = {
        ATTEST: attestable,
        APPROVE_BEADS: bool(root.approval.source),
        SKIP: not (task and _cannot_be_skipped(task)),
    }
    needs_guidance = task and attempts.is_exhausted(root, task.approach)
    return [
        str(GUIDED_RETRY if offer == RETRY and needs_guidance else offer).format_map(fields)
        for offer in request.reason.offers
        if fits.get(offer, True) and (task or "{task}" not in offer.arguments)
    ]


def _cannot_be_skipped(task: Task) -> bool:
    is_revert = task.chore and task.chore.kind == "revert"
    return bool(is_revert or task.result == "passed" or task.decision)


def answer(root: Root, request: Request, text: str, by: str) -> Events:
    text = text.strip()
    if not text:
        raise Refusal("empty-answer", "the answer is empty")
    steps = _steps_for(root, request, text, by)
    yield Answered(id=request.id, text=text, by=by)
    yield from steps


def retry(root: Root, task: Task, note: str, allow: Sequence[str], by: str) -> Events:
    """Give the task to its writer again: a parked one with its work, a closed one on the tip."""
    closed = isinstance(task.stage, Done | Dropped)
    if not (task.request or closed or isinstance(task.stage, Waiting)):
        raise Refusal("under-way", f"{task.id} is under way; `agentflowctl cancel` it first")
    if task.disposition == "removed" or (closed and task.chore):
        raise Refusal("not-in-plan", f"{task.id} is no task of the approved plan")
    guided = bool(note.strip() or allow)
    if closed and guided and not root.index.has_worker(task) and not task.spec.ci:
        raise Refusal(
            "no-worker", f"no agent works on {task.id}: retry the task that should hear this"
        )
    if attempts.is_exhausted(root, task.approach) and not guided:
        raise Refusal(
            "needs-guidance",
            f"the same attempt at {task.id} would fail the same way: "
            f'say what to do differently, with `agentflowctl retry {task.id} --note "…"`',
        )
    # A row of the root has no task of its own: whichever is reopened should hear of its failure.
    final = (request for request in root.requests.values() if request.reason is Reason.FINAL_CHECK)
    failures = [request.message for request in final if request.task in (None, task.id)]
    yield from attempts.stop(root, task)
    yield from requests.close_about(root, task)
    if closed:
        yield from phases.reopen(root)
        yield from reopening.reopen(root, task, "\n\n".join(failures))
        # These are about a tip that will no longer be the last.
        yield from requests.close_for(
            root, Reason.FINAL_CHECK, Reason.EVIDENCE_NEEDED, Reason.STUCK
        )
    else:
        yield TaskReleased(task=task.id)
    if guided:
        yield Guided(task=task.id, text=note.strip(), allow=tuple(allow))
    if task.approach in root.failures and (guided or (closed and not task.spec.approach)):
        yield from attempts.decide_approach(root, task.approach, Decision(by=by, reason=note))


def recheck(root: Root, task: str | None = None) -> Events:
    """Look again at whatever waits for something outside to be mended."""
    waiting = [
        r for r in root.requests.values() if RECHECK in r.reason.offers and task in (None, r.task)
    ]
    if not waiting:
        raise Refusal(
            "nothing-to-recheck", "nothing waits for a recheck: see `agentflowctl requests`"
        )
    for request in waiting:
        yield from _look_again(root, request)


def _steps_for(root: Root, request: Request, text: str, by: str) -> Events:
    """Not a generator, so that an answer which fits nothing is refused before it is recorded."""
    assents, task = text.lower().rstrip(".!") in _ASSENT, root.tasks.get(request.task or "")
    reason = request.reason
    if reason is Reason.BASELINE and assents:
        return iter((BaselineSettled(passed=False), RequestClosed(id=request.id)))
    if reason is Reason.CHANGES_REQUESTED and assents:
        return iter((RequestClosed(id=request.id),))
    if task and Trait.ASSENT in reason.traits and assents:
        return _let_through(root, task)
    if task and Trait.GUIDES in reason.traits:
        quoted = Trait.QUOTED in reason.traits
        note = f"Asked: {request.message}\n\nThe owner answers: {text}" if quoted else text
        return retry(root, task, note, (), by)
    if task and reason is Reason.REVIEW_UNAVAILABLE:
        return iter((Guided(task=task.id, text=text), RequestClosed(id=request.id)))
    if task and reason is Reason.EXTERNAL_WAIT:
        return _end_wait(root, task, text)
    if RECHECK in reason.offers:
        return _look_again(root, request)
    raise Refusal(
        "not-a-question", f"{request.id} takes a command, not words: see `agentflowctl requests`"
    )


def _let_through(root: Root, task: Task) -> Events:
    yield from requests.unpark(task)
    yield from review.let_through(root, task, "owner")


def _end_wait(root: Root, task: Task, text: str) -> Events:
    yield from requests.unpark(task)
    yield WorkSubmitted(task=task.id, report=Report(summary=text))
    yield from merge_queue.finish(root, task, None)


def _look_again(root: Root, request: Request) -> Events:
    if request.reason is Reason.CONTINUATION_LIMIT and request.task:
        for launch in root.live_launches(root.tasks[request.task]):
            yield InterruptionsForgiven(launch=launch.id)
    yield RequestClosed(id=request.id)
