"""The owner's own look at CI: at any commit, or at a gate."""

from collections.abc import Sequence

from anyio import to_thread

from agentflowd.core.ci import gates
from agentflowd.core.common import Refusal
from agentflowd.core.model import Task
from agentflowd.core.model.workflow_runs import Observation
from agentflowd.ports import GitHubAccess, Unavailable
from agentflowd.supervisor.effects.gates import acting_on, forge_of, look, observe
from agentflowd.supervisor.operations.approve import read_policy
from agentflowd.supervisor.root import Supervisor
from agentflowd.workspace.discovery import discover


async def watch_commit(
    github: GitHubAccess,
    folder: str | None,
    repository: str,
    commit: str,
    workflows: Sequence[str],
    *,
    expired: bool,
) -> Observation:
    here = discover(folder) if folder else None
    if not (here or repository):
        raise Refusal("no-github", "This is no git repository: name one with --repo OWNER/NAME.")
    remote = (await to_thread.run_sync(read_policy, here.top)).remote if here else ""
    forge = await github.forge(here.common if here else None, remote, repository)
    try:
        return await observe(forge, commit, workflows, expired=expired)
    except Refusal as refusal:
        blank = Observation(repository=forge.repository, commit=commit, expired=True)
        return blank.unavailable(workflows, refusal.message)


async def watch_gate(supervisor: Supervisor, task: Task) -> Observation:
    """Observe, then act as the daemon's own watcher would. A passed gate is only read back."""
    context, watch = supervisor.context, supervisor.root.gates[task.id]
    forge = await forge_of(context)
    blank = Observation(repository=forge.repository, commit=watch.commit, pull=watch.pull)
    try:
        if (receipt := watch.receipt) and task.result == "passed":
            head = (await forge.pull(receipt.pull)).head if receipt.pull else receipt.commit
            same = (forge.repository, head) == (receipt.repository, receipt.commit)
            return receipt if same else blank.drifted(watch.ci.workflows, head)
        if not watch.repository:
            return blank.unavailable(watch.ci.workflows, "the commit has not been pushed")
        seen = await look(context, forge, task)
        if gates.is_watched(supervisor.root, task):
            await supervisor.command(await acting_on(context, forge, task, seen))
    except (Refusal, Unavailable) as error:
        blank = blank.model_copy(update={"expired": isinstance(error, Refusal)})
        return blank.unavailable(watch.ci.workflows, str(error))
    return seen
