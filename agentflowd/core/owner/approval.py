"""Approval pins a plan. A changed plan is appended as a revision, and leaves the cap alone."""

from typing import Literal

from agentflowd.core.common import Refusal
from agentflowd.core.flow import attempts, phases, requests
from agentflowd.core.launch import budget
from agentflowd.core.model import Decision, Events, Phase, Reason, Root, Task, TaskSpec
from agentflowd.core.model.events.proof import RowsReset
from agentflowd.core.model.events.root import Approved, Reopened
from agentflowd.core.model.events.tasks import AllowanceEnded, TaskDropped
from agentflowd.core.model.reasons import Trait
from agentflowd.core.model.records import Approval, Request
from agentflowd.core.model.stages import is_finished, is_under_way
from agentflowd.core.proof import reopening, rows
from agentflowd.core.staging import syncs_and_reverts

Fate = Literal["keep", "redo", "revert", "cancel", "add"]

# What finished work was judged against. A change to anything else does not undo it.
_SUBSTANCE = ("prompt", "acceptance", "task_class", "ci")
_ONLY_ORDER = {"priority", "phase", "parent", "approach", "timeout"}


def first(approval: Approval) -> Approved:
    plan = approval.plan
    cap = budget.cap_for(plan, approval.policy)
    return Approved(approval=approval, launchable=budget.launchable(plan), cap=cap)


def is_unchanged(root: Root, approval: Approval) -> bool:
    """A new HEAD or PATH alone is pinned only when something waits for it."""
    pinned = ("plan", "policy", "skills", "source")
    if any(
        request.reason in (Reason.PREFLIGHT, Reason.LAUNCH_BLOCKED)
        for request in root.requests.values()
    ):
        return approval == root.approval
    return all(getattr(approval, key) == getattr(root.approval, key) for key in pinned)


def fates(root: Root, approval: Approval) -> dict[str, Fate]:
    specs = {spec.id: spec for spec in approval.plan.tasks}
    added = {row.id.lower(): row for row in root.added_rows}
    for row in approval.plan.acceptance:
        if added.get(row.id.lower(), row) != row:
            raise Refusal(
                "invalid-plan",
                f"acceptance {row.id!r}: `acceptance create` has used this id; take another",
            )
    found: dict[str, Fate] = {}
    for name, spec in specs.items():
        if name in root.tasks and not root.tasks[name].planned:
            raise Refusal(
                "invalid-plan", f"task {name!r}: the daemon has used this id; take another"
            )
        found[name] = _fate(root.tasks[name], spec) if name in root.tasks else "add"
    for spec in root.approval.plan.tasks:
        if spec.id not in specs:
            found[spec.id] = "revert" if root.tasks[spec.id].landed else "cancel"
    return found


def lasting_allowances(root: Root, approval: Approval) -> dict[str, list[str]]:
    """What `retry --allow` added outlasts an approval only for open work that it leaves alone."""
    allowed = {task.id: task.allowed for task in root.tasks.values() if task.allowed}
    if is_unchanged(root, approval):
        return allowed
    return {
        spec.id: allowed[spec.id]
        for spec in approval.plan.tasks
        if spec.id in allowed
        and not is_finished((task := root.tasks[spec.id]).stage)
        and (_fate(task, spec), task.spec.writes) == ("keep", spec.writes)
    }


def revise(root: Root, approval: Approval, by: str) -> Events:
    if is_unchanged(root, approval):
        return
    changes = {name: fate for name, fate in fates(root, approval).items() if fate != "keep"}
    attempts.refuse_while_landing(root, *changes)
    before = {row.key: row.row for row in rows.required(root)}
    changed = {name for name in changes if name in root.tasks}
    lasting = lasting_allowances(root, approval)
    for task in root.tasks.values():
        if task.allowed and task.planned and task.id not in lasting:
            yield AllowanceEnded(task=task.id)
    for name in changed:
        yield from attempts.stop(root, root.tasks[name])
    yield from requests.close_where(root, lambda request: _is_outdated(request, changed))
    if root.phase in phases.FINISHED:
        yield Reopened(phase=Phase.APPROVED)
    yield Approved(approval=approval, launchable=root.launchable, cap=root.cap)
    # A row that an earlier revision took out may be back under its old id, saying something else.
    differing = (row.key for row in rows.required(root) if before.get(row.key) != row.row)
    if stale := [key for key in differing if key in root.evidence or key in root.waivers]:
        yield RowsReset(rows=tuple(stale))
    decision = Decision(by=by, reason=f"revision {root.revision} of the plan")
    for name, fate in changes.items():
        task = root.tasks[name]
        if fate == "redo":
            yield from reopening.reopen(root, task, "The owner changed this task since your work.")
            # A named approach stays blocked: rewording a task is how one gets repeated.
            if not task.spec.approach and task.approach in root.failures:
                yield from attempts.decide_approach(root, task.approach, decision)
        elif fate != "add":
            yield TaskDropped(task=name, disposition="removed", decision=decision)
    for spec in approval.plan.tasks:
        if not is_finished(root.tasks[spec.id].stage):
            yield from reopening.reopen_groupings(root, root.tasks[spec.id])
    yield from syncs_and_reverts.withdraw(
        root, [root.tasks[n] for n, f in changes.items() if f == "revert"]
    )


def _fate(task: Task, spec: TaskSpec) -> Fate:
    if task.disposition == "removed":
        return "redo"
    if is_under_way(task.stage):
        differs = task.spec.model_dump(exclude=_ONLY_ORDER) != spec.model_dump(exclude=_ONLY_ORDER)
    else:
        differs = any(getattr(task.spec, key) != getattr(spec, key) for key in _SUBSTANCE)
        differs |= not spec.prompt and task.spec.title != spec.title
        differs |= bool(task.request) and task.spec.writes != spec.writes
    begun = task.launches or task.work or task.request or task.stage.name != "waiting"
    return "redo" if differs and begun else "keep"


def _is_outdated(request: Request, changed: set[str]) -> bool:
    """What still holds under the new revision is asked again."""
    return request.task in changed or bool(request.topic) or Trait.REVISED in request.reason.traits
