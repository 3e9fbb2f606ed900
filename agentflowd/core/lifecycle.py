"""The owner's moves between a root's phases."""

from agentflowd.core import attempts, requests
from agentflowd.core.base import Refusal
from agentflowd.core.events import Events
from agentflowd.core.events.root import Cancelled, Delivered, Paused, Reopened, Started
from agentflowd.core.stages import is_closed
from agentflowd.core.state import Phase, Root

FINISHED = (Phase.GOAL_COMPLETE, Phase.LANDED)
OVER = (*FINISHED, Phase.CANCELLED)


def start(root: Root, *, once: bool = False, until: float | None = None) -> Events:
    """Also resumes a paused or cancelled root. A deadline stands until it has been reached."""
    if root.phase in FINISHED:
        return
    until = until or (None if "deadline" in root.topics else root.until)
    if (root.phase, root.once, root.until) != (Phase.RUNNING, once, until):
        yield from requests.close_topics(root, "deadline")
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


def check_landable(root: Root, *, partial: bool) -> None:
    chores = (task.chore for task in root.tasks.values() if not is_closed(task.stage))
    if any(chore and chore.kind == "revert" for chore in chores):
        raise Refusal("not-proven", f"Rejected work is still being taken out of {root.branch}.")
    if root.phase not in FINISHED and not partial:
        raise Refusal(
            "not-proven",
            f"{root.id} is {root.phase}, not GOAL_COMPLETE. "
            "`agentflowctl land --partial` lands the tasks that are proven.",
        )


def deliver(root: Root, commit: str, target: str) -> Events:
    whole = root.phase in FINISHED and commit == root.tip
    if root.phase is not Phase.LANDED:
        yield Delivered(commit=commit, target=target, partial=not whole)
