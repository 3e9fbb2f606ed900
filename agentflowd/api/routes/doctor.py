"""The route that examines the machine."""

from pydantic import Field

from agentflowd.api.replies import AllRoots, Body, router
from agentflowd.supervisor.operations.doctor import Caller, examine
from agentflowd.views.doctor import Diagnosis, diagnosis


class Examination(Body):
    caller: Caller
    live: bool = Field(False, description="Call each route once, and send a test notification.")


@router.changes("/doctor")
async def doctor(roots: AllRoots, repo: str, body: Examination) -> Diagnosis:
    """Everything that would stop work, each with its fix. It repairs nothing."""
    found = await examine(roots.world, repo, body.caller, live=body.live)
    return diagnosis(found, live=body.live)
