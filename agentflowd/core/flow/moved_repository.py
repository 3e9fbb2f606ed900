"""What a root does when its repository has been moved, cloned anew or pruned."""

from collections.abc import Collection

from agentflowd.core.common import Refusal
from agentflowd.core.flow import attempts, requests
from agentflowd.core.model import Events, Root, Task
from agentflowd.core.model.events.root import Relocated
from agentflowd.core.model.events.tasks import TipMoved, WorkLost
from agentflowd.core.model.reasons import Trait
from agentflowd.core.model.stages import is_finished


def needed(root: Root) -> list[str]:
    """The commits that the root cannot go on from if they are missing."""
    landing = [root.landing.head] if root.landing else []
    return [root.tip, *landing, *(task.kept.commit for task in _with_unlanded_work(root))]


def gone(root: Root) -> Refusal:
    return Refusal(
        "work-gone",
        f"The work of {root.id} is gone: this repository has no commit {root.tip[:12]}. If another "
        f"copy has it, fetch {root.branch} from there and run `agentflowctl recheck`. Otherwise "
        "run the plan again, which starts it afresh under the same id.",
    )


def settle(root: Root, moved: Relocated | None, lost: Collection[str]) -> Events:
    if moved:
        yield moved
        yield from requests.close_where(root, lambda each: Trait.MOVED in each.reason.traits)
    if root.landing and root.landing.head in lost:
        yield TipMoved(commit=root.tip)
    for task in _with_unlanded_work(root):
        if task.kept.commit in lost:
            yield from attempts.stop(root, task)
            yield WorkLost(task=task.id)


def _with_unlanded_work(root: Root) -> list[Task]:
    return [task for task in root.tasks.values() if task.work and not is_finished(task.stage)]
