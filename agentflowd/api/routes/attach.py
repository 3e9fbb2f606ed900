"""Routes that put a launch's pane, or a parked task's session, on the owner's terminal."""

from typing import Literal

from agentflowd.api.replies import Body, Chosen, Signed, router
from agentflowd.core.common import plain, some
from agentflowd.runners.panes.runner import PaneRunner
from agentflowd.runners.spawner import terminal_wrapper
from agentflowd.supervisor.operations import attach
from agentflowd.views.attach import Attachment, Closed
from agentflowd.views.status import Outcome, outcome

TerminalVariable = Literal["TERM", "COLORTERM", "TERMINFO", "NO_COLOR"]


class Attach(Body):
    task: str
    terminal: dict[TerminalVariable, str] = {}  # noqa: RUF012


class Close(Body):
    session: str


class HandIn(Signed):
    task: str
    commit: str
    generation: int


@router.changes("/attach")
async def open_attachment(chosen: Chosen, body: Attach) -> Attachment:
    """What to run on a terminal: a running launch's pane, or a parked task's session."""
    root, task = chosen.root, chosen.root.task(body.task)
    if not task.request and (launch := next(iter(root.live_launches(task)), None)):
        runner = chosen.context.runner_of(launch)
        if isinstance(runner, PaneRunner) and (pane := await runner.pane(task.id, launch.id)):
            return Attachment(
                kind="pane", root=root.id, name=launch.id, argv=pane.show, socket=pane.socket
            )
        message = f"{launch.id} has no pane, so this follows its log. Ctrl-C leaves it running."
        return Attachment(kind="log", root=root.id, name=launch.id, message=message)
    terminal = {str(name): value for name, value in body.terminal.items()}
    session, order = await attach.open_session(chosen, task.id, terminal)
    return Attachment(
        kind="session",
        root=root.id,
        name=session,
        argv=terminal_wrapper(),
        order=order._asdict(),
        message=(
            f"Opening the session of {task.id}, confined, in a worktree with its work. It may "
            f"change {plain(some(task.writes)) or 'nothing'}. Its work is kept when you exit."
        ),
    )


@router.changes("/attach/close")
async def close_attachment(chosen: Chosen, body: Close) -> Closed:
    """End a session and keep its work. The task stays parked."""
    return Closed(**dict(await attach.close_session(chosen, body.session)))


@router.changes("/attach/hand-in")
async def hand_in(chosen: Chosen, body: HandIn) -> Outcome:
    """Pass a parked task's kept work on to its checks and its review."""
    await attach.hand_in(chosen, body.task, body.commit, body.generation, body.by)
    return outcome(chosen, f"{body.task} goes on to its checks.")
