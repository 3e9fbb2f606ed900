"""One look at a commit's workflows. It only reads."""

from collections.abc import Sequence

from agentflowd.core.ci import Finding, Observation, judge
from agentflowd.github.port import Forge
from agentflowd.ports import Unavailable


async def observe(
    forge: Forge,
    commit: str,
    workflows: Sequence[str],
    *,
    pull: int | None = None,
    expired: bool = False,
) -> Observation:
    try:
        runs = await forge.runs(commit)
        findings = [judge(name, commit, runs, expired=expired) for name in workflows]
    except Unavailable as error:
        findings = [Finding(workflow=w, state="unavailable", detail=str(error)) for w in workflows]
    return Observation(
        repository=forge.repository, commit=commit, pull=pull, findings=tuple(findings)
    )
