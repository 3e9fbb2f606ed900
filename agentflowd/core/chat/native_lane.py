"""The native lane: a subagent of the owner's chat does a task, and the daemon still proves it."""

import json
from hmac import compare_digest
from typing import Any, Literal

from pydantic import BaseModel, Field, StrictInt, ValidationError

from agentflowd.core.common import Refusal, digest, some
from agentflowd.core.flow import attempts, phases, requests
from agentflowd.core.launch import finished_launch, result_validation, schedule
from agentflowd.core.model import Decision, Events, Phase, Root, Task, worker_result
from agentflowd.core.model.chat_records import NativeClaim, NativeTerms, Receipt, Sighting
from agentflowd.core.model.events.chat import NativeRecorded
from agentflowd.core.model.events.root import Paused
from agentflowd.core.model.events.tasks import ClaimIntended, WorkKept
from agentflowd.core.model.field_types import ProviderName
from agentflowd.core.model.stages import Checking, Closing, Native, Queued, Waiting
from agentflowd.core.model.worker_result import Result
from agentflowd.core.proof import evidence, rows

STALE_AFTER = 300

Visibility = Literal["confirmed_native", "stale", "absent", "unobservable"]


class Binding(BaseModel, defer_build=True):
    """What a native result has beyond a worker's."""

    generation: StrictInt
    base: str
    head: str = Field(pattern=r"^([0-9a-f]{40}|[0-9a-f]{64})$")


def claim(root: Root, task: Task, actor: str | None, token: str) -> Events:
    _refuse_unfit(root, task)
    _refuse_unready(root, task)
    generation = task.generation + 1
    # The graph tells claims apart by their actors, and a subagent may claim twice.
    claimant = f"native-{actor or task.id}-{generation}"
    if root.phase is Phase.APPROVED:
        yield Paused()  # Checks and landings then move, and no worker starts.
    yield from requests.unpark(task)
    yield ClaimIntended(task=task.id, generation=generation, actor=claimant, launch=None)
    made = NativeClaim(generation=generation, actor=actor or claimant, token_digest=digest(token))
    yield NativeRecorded(task=task.id, step="claimed", claim=made)


def last_claim(task: Task) -> NativeClaim | None:
    """The task's native claim, unless anyone has claimed the task since."""
    return task.native if task.native and task.native.generation == task.generation else None


def active_claim(root: Root, task: Task) -> NativeClaim:
    _refuse_if_over(root)
    held = last_claim(task)
    if not held or not isinstance(task.stage, Native) or task.request:
        raise Refusal(
            "no-claim", f"{task.id} has no active native claim: see `agentflowctl why {task.id}`"
        )
    return held


def check_token(task: Task, token: str | None) -> None:
    """None stands for the owner key."""
    held = last_claim(task)
    if token is not None and not (held and compare_digest(digest(token), held.token_digest)):
        raise Refusal("wrong-token", f"that token is not for the current claim on {task.id}")


def needed_commits(root: Root, task: Task) -> dict[str, str]:
    """What a base must hold, by task. A grouping lands nothing, so it stands for its children."""
    needs = list(root.index.needs[task.id])
    for need in needs:
        needs += root.index.children.get(need, ())
    return {need: landed[-1] for need in needs if (landed := root.tasks[need].landed)}


def approve(
    root: Root, task: Task, provider: ProviderName, base: str, decision: Decision
) -> Events:
    held = active_claim(root, task)
    if not (decision.by and decision.reference):
        raise Refusal("no-decision", "an approval needs --approved-by and --approval-ref")
    if decision.by.casefold() == held.actor.casefold():
        raise Refusal("self-approval", f"{decision.by} holds the claim, and cannot approve it")
    bound = [root.id, task.id, held.actor, held.generation, base, provider]
    bound += [digest(placed.row) for placed in rows.of_task(root, task)]
    contract = digest(json.dumps(bound))
    terms = NativeTerms(provider=provider, base=base, contract_digest=contract, decision=decision)
    if terms != held.terms:
        approved = held.model_copy(update={"terms": terms})
        yield NativeRecorded(task=task.id, step="approved", claim=approved)


def observe(
    root: Root, task: Task, seen: Sighting, *, exact: bool, generation: int | None = None
) -> Events:
    held = active_claim(root, task)
    _refuse_other_generation(task, held.generation if generation is None else generation)
    if held.terms and seen.provider != held.terms.provider:
        raise Refusal("other-provider", f"{held.terms.provider} is approved, not {seen.provider}")
    if seen.state != "present" and held.sighting and held.sighting.session != seen.session:
        raise Refusal(
            "other-session", f"this claim's session is {held.sighting.session}, not {seen.session}"
        )
    if seen.state == "absent" and not exact:
        seen = seen.model_copy(update={"state": "unobservable"})
    observed = held.model_copy(update={"sighting": seen})
    yield NativeRecorded(task=task.id, step="observed", claim=observed)


def visibility(held: NativeClaim, now: float) -> Visibility:
    if not held.sighting:
        return "unobservable"
    if held.sighting.state != "present":
        return held.sighting.state
    return "stale" if now - held.sighting.at > STALE_AFTER else "confirmed_native"


def template(root: Root, task: Task, terms: NativeTerms) -> dict[str, Any]:
    """The result to fill in. As it stands it is refused, since it claims nothing."""
    return {
        "schema": worker_result.SCHEMA,
        "task": task.id,
        "contractDigest": terms.contract_digest,
        "generation": task.generation,
        "base": terms.base,
        "head": "",
        "outcome": "completed",
        "summary": "",
        "acceptance": [
            {"id": placed.row.id, "status": "untested", "evidence": ""}
            for placed in rows.of_task(root, task)
        ],
    }


def read(content: bytes) -> tuple[Result, Binding]:
    result = result_validation.parse(content)
    try:
        return result, Binding.model_validate_json(content)
    except ValidationError:
        raise Refusal(
            "malformed",
            "a native result needs `generation`, `base`, and as `head` a commit's full hash",
        ) from None


def receipt_for(result: Result, binding: Binding) -> Receipt:
    return Receipt(head=binding.head, result_digest=digest(digest(result) + digest(binding)))


def is_replay(task: Task, result: Result, binding: Binding) -> bool:
    return bool(task.native and task.native.receipt == receipt_for(result, binding))


def validate(root: Root, task: Task, result: Result, binding: Binding) -> NativeClaim:
    if result.task != task.id:
        raise Refusal("other-task", f"the result is for {result.task!r}, not {task.id!r}")
    _refuse_other_generation(task, binding.generation)
    held = active_claim(root, task)
    if not held.terms:
        raise Refusal("not-approved", "the claim is not approved: `agentflowctl native approve`")
    if binding.base != held.terms.base:
        raise Refusal("other-base", f"the approved base is {held.terms.base}, not {binding.base}")
    if result.contract_digest != held.terms.contract_digest:
        raise Refusal("changed-contract", "the result does not answer this claim's approval")
    if result.outcome != "completed":
        raise Refusal(
            "not-completed",
            f"the result says `{result.outcome}`; `agentflowctl cancel {task.id}` ends the claim",
        )
    result_validation.check_rows(root, task, result)
    needed = {placed.row.id: placed.row for placed in rows.of_task(root, task)}
    for said in result.acceptance:
        weaker = evidence.weakness(needed[said.id], said.lane, said.scope)
        if weaker and said.status == "passed":
            raise Refusal("weak-evidence", weaker)
    return held


def accept(
    root: Root, task: Task, result: Result, binding: Binding, diff: finished_launch.Diff
) -> Events:
    """From here the work takes a managed worker's path: checks, review and the landing queue."""
    if is_replay(task, result, binding):
        return
    held = validate(root, task, result, binding)
    if fault := finished_launch.diff_fault(root, task, diff):
        raise Refusal(*fault)
    received = held.model_copy(update={"receipt": receipt_for(result, binding)})
    yield NativeRecorded(task=task.id, step="accepted", claim=received)
    yield WorkKept(task=task.id, work=diff.work)
    yield from finished_launch.submit(root, task, diff, result.report)


def is_being_proven(task: Task, binding: Binding) -> bool:
    """This result's work is on its way to land, and waits for neither a review nor the owner."""
    moving = isinstance(task.stage, Checking | Queued | Closing)
    return moving and task.generation == binding.generation and not task.request


def _refuse_unfit(root: Root, task: Task) -> None:
    if not root.index.has_worker(task) or not task.planned or task.spec.task_class == "review":
        raise Refusal("not-native", f"{task.id} is no coding or research task of the plan")
    if task.spec.permissions:
        raise Refusal(
            "needs-permission",
            f"{task.id} needs {some(task.spec.permissions)}, and the native lane takes no task "
            "that publishes or uses credentials",
        )


def _refuse_unready(root: Root, task: Task) -> None:
    _refuse_if_over(root)
    if not isinstance(task.stage, Waiting) or root.live_launches(task):
        free = f"; `agentflowctl cancel {task.id}` frees it" if task.result != "passed" else ""
        raise Refusal("not-ready", f"{task.id} is {task.stage.name}{free}")
    if unmet := root.unmet_needs(task):
        raise Refusal("not-ready", f"{task.id} waits for {some(unmet)}")
    if task.id in root.flaws:
        raise Refusal("not-ready", f"{task.id} is {root.flaws[task.id]} in the task graph")
    if writers := schedule.overlapping(root, task):
        raise Refusal("overlap", f"the writes of {task.id} overlap those of {some(writers)}")
    if attempts.is_exhausted(root, task.approach):
        raise Refusal(
            "same-approach-limit",
            "its approach has failed too often: first `agentflowctl budget approach "
            f'--task {task.id} --outcome decision --reason "WHY"`',
        )


def _refuse_if_over(root: Root) -> None:
    if root.phase in phases.OVER:
        raise Refusal("finished", f"{root.id} is {root.phase}")


def _refuse_other_generation(task: Task, generation: int) -> None:
    if generation != task.generation:
        raise Refusal(
            "earlier-claim", f"{task.id} is at claim {task.generation}, not claim {generation}"
        )
