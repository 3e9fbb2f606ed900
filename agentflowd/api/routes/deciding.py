"""Routes for the owner's decisions."""

from typing import Literal

from agentflowd.api.replies import Body, Chosen, Decided, Routes, Signed
from agentflowd.core import answers, attempts, budget, course, requests
from agentflowd.core.fields import Glob, Text
from agentflowd.core.text import some
from agentflowd.views.budget import BudgetView, budget_view
from agentflowd.views.outcome import Outcome, outcome

router = Routes()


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


class NewCap(Decided):
    new_cap: int


class ApproachRecord(Decided):
    approach: str
    outcome: Literal["failure", "decision"]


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
    task = chosen.root.task(body.task)
    later = some([each.id for each in course.open_dependants(chosen.root, task)])
    await chosen.command(
        lambda root: course.skip(root, task, body.decision, with_dependants=body.with_dependants)
    )
    fate = "are skipped too" if body.with_dependants else "will run without its work"
    effect = f"Its dependants {fate}: {later}." if later else "Nothing waited for it."
    return outcome(chosen, f"Skipped {task.id}. {effect}")


@router.changes("/reject")
async def reject(chosen: Chosen, body: Reject) -> Outcome:
    task = chosen.root.task(body.task)
    later = course.dependants(chosen.root, task)
    said = [
        f"{task.id} is being taken out of {chosen.root.branch}{', then done again' * body.redo}."
    ]
    if landed := [each.id for each in later if each.result == "passed"]:
        said.append(f"These were built on it, and are checked again: {some(landed)}.")
    if waiting := [each.id for each in later if each.result != "passed"]:
        said.append(f"These need it, and wait: {some(waiting)}.")
    await chosen.command(lambda root: course.reject(root, task, body.decision, redo=body.redo))
    return outcome(chosen, "\n".join(said))


@router.changes("/budget/revise")
async def revise_budget(chosen: Chosen, body: NewCap) -> BudgetView:
    await chosen.command(lambda root: budget.revise(root, body.new_cap, body.decision))
    return budget_view(chosen.root)


@router.changes("/budget/approach")
async def record_approach(chosen: Chosen, body: ApproachRecord) -> Outcome:
    decision = body.decision if body.outcome == "decision" else None
    await chosen.command(lambda root: attempts.record_approach(root, body.approach, decision))
    return outcome(chosen, f"Recorded a {body.outcome} for {body.approach}.")
