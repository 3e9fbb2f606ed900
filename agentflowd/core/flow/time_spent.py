"""What a root's time is spent on, as far as its state tells."""

from agentflowd.core.model import Phase, Root
from agentflowd.core.model.facts import Activity


def agents_at_work(root: Root) -> int:
    running = sum(launch.stage == "running" for launch in root.index.live.values())
    return running + root.index.counts["native"]


def when_nothing_runs(root: Root) -> Activity:
    holds = {hold.kind for hold in root.holds.values()}
    if root.phase is not Phase.RUNNING or "login" in holds:
        return "owner"
    if holds:
        return "provider"
    return "ci" if root.index.counts["watching"] else "daemon"
