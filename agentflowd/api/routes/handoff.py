"""The route for the dry run of a launch."""

from agentflowd.api.replies import Chosen, router
from agentflowd.core.launch import handoff_size
from agentflowd.supervisor.operations.handoff import dry_run
from agentflowd.views.base import NOT_PROVEN
from agentflowd.views.handoff import DryRun


@router.reads("/handoff/preflight")
async def preflight(
    chosen: Chosen, task: str, package_exception: str | None = None, decision_ref: str | None = None
) -> DryRun:
    found = await dry_run(chosen.context, task)
    status = handoff_size.status(found.package, package_exception, decision_ref)
    blockers = found.blockers + handoff_size.faults(found.package, package_exception)
    return DryRun(
        ok=not blockers,
        blockers=blockers,
        package=found.package,
        package_status=status,
        decision_ref=decision_ref,
        snapshot=found.snapshot,
        handoff=found.grant.handoff,
        exit_status=NOT_PROVEN if blockers else 0,
    )
