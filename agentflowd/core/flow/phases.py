"""The owner's moves between a root's phases."""

from agentflowd.core.common import Refusal
from agentflowd.core.flow import attempts, requests
from agentflowd.core.model import Events, Phase, Reason, Root
from agentflowd.core.model.events.root import Cancelled, Paused, Reopened, Started

FINISHED = (Phase.GOAL_COMPLETE, Phase.LANDED)
OVER = (*FINISHED, Phase.CANCELLED)


def start(root: Root, *, once: bool = False, until: float | None = None, now: float = 0) -> Events:
    """Also resumes a paused or cancelled root. A deadline stands until it has been reached."""
    if root.phase in FINISHED:
        return
    if not until and root.until and root.until > now and Reason.DEADLINE not in root.topics:
        until = root.until
    if (root.phase, root.once, root.until) != (Phase.RUNNING, once, until):
        yield from requests.close_topics(root, Reason.DEADLINE)
        yield Started(once=once, until=until)


def pause(root: Root) -> Events:
    """No new launch starts. Those under way finish, and their work is checked and landed."""
    if root.phase in OVER:
        raise Refusal("finished", f"{root.id} is {root.phase}: nothing runs that could pause")
    if root.phase is not Phase.PAUSED:
        yield Paused()


def cancel(root: Root) -> Events:
    if root.phase not in (Phase.CANCELLED, Phase.LANDED):
        yield Cancelled()
        yield from attempts.stop_all(root)


def reopen(root: Root) -> Events:
    if root.phase in FINISHED:
        yield Reopened(phase=Phase.RUNNING)


def make_room(root: Root) -> Events:
    """Let the daemon's own work move, without starting a plan that the owner has not started."""
    yield from reopen(root)
    yield from requests.close_for(root, Reason.FINAL_CHECK, Reason.EVIDENCE_NEEDED)
    if root.phase is Phase.APPROVED:
        yield Paused()


def refuse_if_cancelled(root: Root) -> None:
    if root.phase is Phase.CANCELLED:
        raise Refusal("cancelled", f"{root.id} is cancelled: `agentflowctl resume` it first")
