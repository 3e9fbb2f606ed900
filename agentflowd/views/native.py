"""Native claims: what a subagent is told, and what is known of it."""

import json
from collections.abc import Iterable
from typing import Any

from pydantic import BaseModel

from agentflowd.core.chat import native_lane
from agentflowd.core.chat.native_lane import Visibility
from agentflowd.core.common import fenced
from agentflowd.core.launch import handoff
from agentflowd.core.model import Root, Task
from agentflowd.core.model.chat_records import Receipt
from agentflowd.core.model.stages import Done, Native
from agentflowd.views import tasks
from agentflowd.views.base import NOT_PROVEN, View


class NativeStatus(BaseModel):
    task: str
    actor: str
    generation: int
    approved: bool
    visibility: Visibility
    session: str | None
    observed_at: float | None

    def __str__(self) -> str:
        unapproved = "" if self.approved else ", not yet approved"
        said = f"Native claim {self.generation} on {self.task}: {self.visibility}{unapproved}."
        if self.visibility in ("stale", "absent"):
            said += f" `agentflowctl cancel {self.task}` ends it."
        return said


def claim_on(task: Task, now: float) -> NativeStatus:
    held = task.native
    assert held
    return NativeStatus(
        task=task.id,
        actor=held.actor,
        generation=held.generation,
        approved=bool(held.terms),
        visibility=native_lane.visibility(held, now),
        session=held.sighting.session if held.sighting else None,
        observed_at=held.sighting.at if held.sighting else None,
    )


def claims(root: Root, now: float) -> list[NativeStatus]:
    active = root.index.active.values()
    return [claim_on(task, now) for task in active if isinstance(task.stage, Native)]


class NativeObserved(View):
    claim: NativeStatus

    def lines(self) -> Iterable[str]:
        return [str(self.claim)]


class Claimed(View):
    task: str
    actor: str
    generation: int
    tip: str
    token: str

    def lines(self) -> Iterable[str]:
        yield f"{self.actor} holds claim {self.generation} on {self.task}. Its token, shown once:"
        yield f"  AGENTFLOW_CLAIM_TOKEN={self.token}"
        yield (
            f"Next: agentflowctl native approve --task {self.task} --base {self.tip} "
            "--provider PROVIDER --approval-ref REF"
        )


class NativeBrief(View):
    task: str
    base: str
    assignment: str
    result: dict[str, Any]

    def lines(self) -> Iterable[str]:
        yield self.assignment
        yield "\n## How to answer\n"
        yield (
            "Fill in `head` with your last commit's full hash, and give each row as `passed` with "
            "evidence. Save it outside the repository, and run "
            f"`agentflowctl native accept --task {self.task} --result FILE`.\n"
        )
        yield fenced(json.dumps(self.result, indent=1))


def brief(root: Root, task: Task) -> NativeBrief:
    terms = native_lane.active_claim(root, task).terms
    assert terms
    return NativeBrief(
        task=task.id,
        base=terms.base,
        assignment=handoff.native_body(root, task, terms.base),
        result=native_lane.template(root, task, terms),
    )


class Accepted(View):
    task: str
    receipt: Receipt | None
    replay: bool
    landed: bool
    account: str

    def lines(self) -> Iterable[str]:
        if self.replay:
            yield "This result was received before; nothing changed."
        yield self.account


def accepted(root: Root, task: Task, now: float, *, replay: bool) -> Accepted:
    landed = isinstance(task.stage, Done) and bool(native_lane.last_claim(task))
    account = f"{task.id} is {tasks.state_of(root, task)}: {tasks.why(root, task, now)}"
    if not landed and task.result == "failed" and task.feedback:
        account = f"{task.feedback}\n{account}"
    return Accepted(
        task=task.id,
        receipt=task.native.receipt if task.native else None,
        replay=replay,
        landed=landed,
        account=account,
        exit_status=0 if landed else NOT_PROVEN,
    )
