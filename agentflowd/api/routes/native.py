"""Routes of the native lane."""

from typing import Annotated

from fastapi import Depends, Request

from agentflowd.api.replies import Body, Chosen, Decided, router
from agentflowd.core.chat import native_lane
from agentflowd.core.model import Events, Root
from agentflowd.core.model.chat_records import TOKEN_PREFIX, Presence, Sighting
from agentflowd.core.model.field_types import Identifier, Line
from agentflowd.providers import KnownProvider
from agentflowd.supervisor.operations import native as lane
from agentflowd.views import native as views


async def _claim_token(request: Request) -> str | None:
    """None: the call came with the owner key, which the application has checked."""
    key = request.headers.get("authorization", "").removeprefix("Bearer ")
    return key if key.startswith(TOKEN_PREFIX) else None


Token = Annotated[str | None, Depends(_claim_token)]


class NewClaim(Body):
    task: str
    actor: Identifier | None = None


class NativeApproval(Decided):
    task: str
    provider: KnownProvider
    base: Line


class NativeObservation(Body):
    task: str
    provider: KnownProvider
    session_id: Line
    state: Presence
    observer: Line
    exact_query: bool = False
    generation: int | None = None


class NativeResult(Body):
    task: str
    result: str


@router.changes("/native/claim")
async def claim(chosen: Chosen, body: NewClaim) -> views.Claimed:
    token = await lane.claim(chosen, body.task, body.actor)
    root, task = chosen.root, chosen.root.task(body.task)
    actor = body.actor or task.actor
    return views.Claimed(
        task=task.id, actor=actor, generation=task.generation, tip=root.tip, token=token
    )


@router.changes("/native/approve")
async def approve_claim(chosen: Chosen, body: NativeApproval) -> views.NativeBrief:
    await lane.approve(chosen, body.task, body.provider, body.base, body.decision)
    return views.brief(chosen.root, chosen.root.task(body.task))


@router.changes("/native/observe")
async def observe(chosen: Chosen, token: Token, body: NativeObservation) -> views.NativeObserved:
    """Takes the claim's token or the owner key."""
    now = chosen.world.clock.now()
    seen = Sighting(
        provider=body.provider,
        session=body.session_id,
        state=body.state,
        observer=body.observer,
        at=now,
    )

    def rule(root: Root) -> Events:
        task = root.task(body.task)
        native_lane.check_token(task, token)
        yield from native_lane.observe(
            root, task, seen, exact=body.exact_query, generation=body.generation
        )

    await chosen.command(rule)
    return views.NativeObserved(claim=views.claim_on(chosen.root.task(body.task), now))


@router.changes("/native/accept")
async def accept(chosen: Chosen, token: Token, body: NativeResult) -> views.Accepted:
    """Takes the claim's token or the owner key."""
    native_lane.check_token(chosen.root.task(body.task), token)
    is_new = await lane.accept(chosen, body.task, body.result.encode(errors="replace"), token)
    root = chosen.root
    return views.accepted(root, root.task(body.task), chosen.world.clock.now(), replay=not is_new)
