"""Routes that list requests, and that answer them."""

from agentflowd.api.replies import AllRoots, Body, Chosen, Decided, Signed, router
from agentflowd.core.common import some
from agentflowd.core.flow import relatives, requests
from agentflowd.core.model.field_types import Glob, Text
from agentflowd.core.owner import answers, cancel_skip_reject
from agentflowd.core.staging import syncs_and_reverts
from agentflowd.supervisor.operations.sync import await_git_tasks, broken_rows
from agentflowd.views.base import NOT_PROVEN
from agentflowd.views.requests import Requests, open_requests
from agentflowd.views.status import Outcome, outcome


class Answer(Signed):
    id: str
    text: Text


class Retry(Signed):
    task: str
    note: Text = ""
    allow: tuple[Glob, ...] = ()


class Recheck(Body):
    task: str | None = None


class Skip(Decided):
    task: str
    with_dependants: bool = False


class Reject(Decided):
    task: str
    redo: bool = False
    with_dependants: bool = False


@router.changes("/answer")
async def answer(chosen: Chosen, body: Answer) -> Outcome:
    await chosen.command(lambda r: answers.answer(r, requests.find(r, body.id), body.text, body.by))
    return outcome(chosen, f"Answered {body.id}.")


@router.changes("/retry")
async def retry(chosen: Chosen, body: Retry) -> Outcome:
    await chosen.command(
        lambda root: answers.retry(root, root.task(body.task), body.note, body.allow, body.by)
    )
    return outcome(chosen, f"{body.task} goes back to its writer.")


@router.changes("/recheck")
async def recheck(chosen: Chosen, body: Recheck) -> Outcome:
    if chosen.problem:
        await chosen.reopen()
    else:
        await chosen.command(lambda root: answers.recheck(root, body.task))
    return outcome(chosen, "Looking again.")


@router.changes("/skip")
async def skip(chosen: Chosen, body: Skip) -> Outcome:
    root, task = chosen.root, chosen.root.task(body.task)
    skipped = some([each.id for each in (task, *relatives.open_members(root, task))])
    later = some([each.id for each in relatives.open_dependants(root, task)])
    await chosen.command(
        lambda r: cancel_skip_reject.skip(
            r, r.task(task.id), body.decision, with_dependants=body.with_dependants
        )
    )
    fate = "are skipped too" if body.with_dependants else "will run without its work"
    said = [
        f"Skipped {skipped}.",
        f"Its dependants {fate}: {later}." if later else "Nothing waited for it.",
    ]
    if task.landed:
        said.append("What it landed earlier stays, and its rows must still be proven.")
    return outcome(chosen, " ".join(said))


@router.changes("/reject")
async def reject(chosen: Chosen, body: Reject) -> Outcome:
    """Returns once the work is out and the rest is checked again; with `redo`, at once."""
    root, task = chosen.root, chosen.root.task(body.task)
    built_on = some([each.id for each in relatives.landed_dependants(root, task)])
    waiting = some([each.id for each in relatives.held_up_by(root, task)])
    await chosen.command(
        lambda r: cancel_skip_reject.reject(
            r, r.task(task.id), body.decision, redo=body.redo, with_dependants=body.with_dependants
        )
    )
    if not body.redo:
        await await_git_tasks(chosen, "revert")
    pending = body.redo or syncs_and_reverts.unfinished(chosen.root, "revert")
    broken = [] if pending else await broken_rows(chosen)
    where = f"being taken out of {root.branch}" if pending else f"out of {root.branch}"
    said = [f"{task.id} is {where}, then done again." if body.redo else f"{task.id} is {where}."]
    if built_on:
        fate = "go with it" if body.with_dependants else "stay, and must pass their checks again"
        said.append(f"These were built on it, and {fate}: {built_on}.")
    if waiting:
        said.append(f"These need it, and wait: {waiting}.")
    unproven = broken or (pending and not body.redo)
    return outcome(chosen, "\n".join((*said, *broken[:5])), NOT_PROVEN if unproven else 0)


@router.reads("/requests")
async def read_requests(roots: AllRoots, chosen: Chosen) -> Requests:
    found = open_requests(chosen, name_root=len(roots.all) > 1)
    await chosen.flushed()
    return Requests(requests=found)
