"""One look at a commit's workflows. It only reads."""

from collections.abc import Awaitable, Callable, Sequence

from agentflowd.core.ci.workflow_verdict import judged
from agentflowd.core.model.workflow_runs import Observation
from agentflowd.github.port import Forge
from agentflowd.ports import Unavailable


async def observe(
    forge: Forge,
    commit: str,
    workflows: Sequence[str],
    *,
    pull: int | None = None,
    fits: Callable[[str], Awaitable[bool]] | None = None,
    expired: bool = False,
) -> Observation:
    """The pull request's head must be the commit, or another that `fits`."""
    blank = Observation(repository=forge.repository, commit=commit, pull=pull, expired=expired)
    try:
        head = (await forge.pull(pull)).head if pull else commit
        if head != commit and not (fits and await fits(head)):
            return blank.drifted(workflows, head)
        return judged(blank, workflows, await forge.runs(commit))
    except Unavailable as error:
        return blank.unavailable(workflows, str(error))
