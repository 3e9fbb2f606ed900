"""The native lane's steps that ask git or the task graph."""

import secrets

from agentflowd.core.chat import native_lane
from agentflowd.core.common import Refusal
from agentflowd.core.flow import attempts
from agentflowd.core.model import Decision, Events, Root, Work, effects
from agentflowd.core.model.chat_records import TOKEN_PREFIX
from agentflowd.core.model.field_types import ProviderName
from agentflowd.core.model.stages import Claiming
from agentflowd.supervisor.effects.workers import examine
from agentflowd.supervisor.root import Supervisor


async def claim(supervisor: Supervisor, name: str, actor: str | None) -> str:
    """Gives the claim's token, once the task graph has confirmed the claim."""
    token = TOKEN_PREFIX + secrets.token_hex(32)
    await supervisor.command(lambda root: native_lane.claim(root, root.task(name), actor, token))

    asking = effects.Claim(name, supervisor.root.task(name).actor)

    def is_answered() -> bool:
        task = supervisor.root.task(name)
        stalled = asking in supervisor.faults or supervisor.at_rest
        return not isinstance(task.stage, Claiming) or bool(task.request) or stalled

    await supervisor.until(is_answered)
    if fault := supervisor.faults.get(asking):
        # Confirmed later, it would be a claim whose token nobody has.
        await supervisor.command(lambda root: attempts.stop(root, root.task(name)))
        raise Refusal("claim-lost", f"The task graph did not confirm the claim. {fault.text}")
    await supervisor.flushed()
    root, task = supervisor.root, supervisor.root.task(name)
    if task.request:
        raise Refusal("claim-lost", root.requests[task.request].message)
    native_lane.active_claim(root, task)
    return token


async def approve(
    supervisor: Supervisor, name: str, provider: ProviderName, base: str, decision: Decision
) -> None:
    root, git = supervisor.root, supervisor.context.git
    commit = await git.resolve(base)
    if not commit or not await git.contains(root.tip, commit):
        raise Refusal("other-base", f"{base} is no commit of {root.branch}: start from {root.tip}")
    for need, landed in native_lane.needed_commits(root, root.task(name)).items():
        if not await git.contains(commit, landed):
            raise Refusal("other-base", f"{base} lacks the work of {need}: start from {root.tip}")
    await supervisor.command(
        lambda root: native_lane.approve(root, root.task(name), provider, commit, decision)
    )


async def accept(supervisor: Supervisor, name: str, content: bytes, token: str | None) -> bool:
    """Returns once the work has landed, come back, or waits for a review or for the owner.

    Says whether this result was new.
    """
    result, binding = native_lane.read(content)
    root, git = supervisor.root, supervisor.context.git
    task, is_new = root.task(name), not native_lane.is_replay(root.task(name), result, binding)
    if is_new:
        native_lane.validate(root, task, result, binding)
        base, head = binding.base, binding.head
        if await git.resolve(head) != head or not await git.contains(head, base):
            raise Refusal("other-head", f"{head} is no commit of this repository on top of {base}")
        # As one commit on the base, like any worker's.
        commit = (await git.combine(base, head, f"Native work on {name}", [base])).commit
        ref = root.kept_ref(name, f"native-{commit[:12]}")
        await git.move(ref, commit, await git.resolve(ref))
        diff = await examine(git, task, Work(commit=commit, base=base, ref=ref))

        def rule(root: Root) -> Events:
            native_lane.check_token(root.task(name), token)
            return native_lane.accept(root, root.task(name), result, binding, diff)

        is_new = bool(await supervisor.command(rule))

    def is_settled() -> bool:
        task = supervisor.root.task(name)
        return supervisor.at_rest or not native_lane.is_being_proven(task, binding)

    await supervisor.until(is_settled)
    await supervisor.flushed()
    return is_new
