"""Routes that start, hold and end a root, or the daemon."""

import os
import signal
from collections.abc import Iterable

import anyio
from fastapi import BackgroundTasks, Request, Response
from pydantic import Field

from agentflowd.api.replies import AllRoots, Body, Chosen, Repo, RootId, Routes, reply
from agentflowd.core import attempts, course, lifecycle
from agentflowd.core.fields import ProviderName
from agentflowd.core.state import Phase
from agentflowd.core.text import counted
from agentflowd.providers import provider
from agentflowd.store import files
from agentflowd.supervisor.operations.takeover import take_over
from agentflowd.views.base import NOT_PROVEN, Said, View
from agentflowd.views.outcome import Outcome, outcome

router = Routes()


class Start(Body):
    once: bool = False
    until: float | None = Field(None, gt=0, lt=2**35, description="Unix time; no launch after it.")


class Cancel(Body):
    task: str | None = None


class Login(Body):
    provider: ProviderName


class LoginCommand(View):
    argv: tuple[str, ...]
    env: dict[str, str]

    def lines(self) -> Iterable[str]:
        return [" ".join(self.argv)]


class Stopping(Said):
    pid: int


@router.changes("/start")
async def start(chosen: Chosen, body: Start) -> Outcome:
    """Start or resume. With `once`, claim one task and pause."""
    now = chosen.world.clock.now()
    await chosen.command(lambda r: lifecycle.start(r, once=body.once, until=body.until, now=now))
    if body.once:
        with anyio.move_on_after(60):
            await chosen.until(lambda: chosen.phase is not Phase.RUNNING)
    return outcome(chosen)


@router.changes("/pause")
async def pause(chosen: Chosen) -> Outcome:
    await chosen.command(lifecycle.pause)
    return outcome(
        chosen, "Nothing new starts; what is running finishes, and lands unless it needs a review."
    )


@router.changes("/cancel")
async def cancel(chosen: Chosen, body: Cancel) -> Outcome:
    """Returns once the workers have ended and their work is saved."""
    root = chosen.writer.root
    task = root.task(body.task) if body.task is not None else None
    await chosen.command(
        (lambda root: course.cancel_task(root, task)) if task else lifecycle.cancel
    )
    with anyio.move_on_after(30):
        await chosen.until(lambda: not attempts.is_saving(root))
    await chosen.flushed()
    if attempts.unsaved(root):
        message = "Some work is not saved yet, and its worktree stays: see `agentflowctl status`."
        return outcome(chosen, message, NOT_PROVEN)
    return outcome(chosen, f"All work is kept, under refs/agentflow/{root.id}/.")


@router.changes("/takeover")
async def takeover(roots: AllRoots, repo: Repo = None, root: RootId = None) -> Outcome:
    async with roots.approving:
        await roots.rescan()
    chosen = await roots.one(repo, root)
    await take_over(roots, chosen)
    return outcome(chosen, f"Taken over at epoch {chosen.root.epoch}; earlier workers are ended.")


@router.changes("/login")
async def login(roots: AllRoots, body: Login) -> LoginCommand:
    """The command that signs the agents' own home in, for the client to run on its terminal."""
    folder = roots.world.home.login(body.provider)
    files.make_folder(folder)
    invocation = provider(body.provider).login(folder)
    return LoginCommand(argv=invocation.argv, env=dict(invocation.env))


@router.post("/shutdown", response_model=Stopping)
async def shutdown(request: Request, roots: AllRoots, afterwards: BackgroundTasks) -> Response:
    afterwards.add_task(os.kill, os.getpid(), signal.SIGTERM)
    live = sum(len(each.known.index.live) for each in roots.all.values() if each.known)
    message = "The daemon has stopped."
    if live:
        message += f" {counted(live, 'worker')} will go on, for the next daemon to adopt."
    return reply(request, Stopping(message=message, pid=os.getpid()))
