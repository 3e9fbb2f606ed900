"""Routes for rotation and usage."""

from anyio import to_thread
from pydantic import Field

from agentflowd.api.replies import AllRoots, Body, Chosen, Repo, RootId, router
from agentflowd.core.chat import codeburn, rotation, rotation_packet, usage
from agentflowd.core.model.chat_records import UsageRecord
from agentflowd.core.model.field_types import Count
from agentflowd.providers import KnownProvider
from agentflowd.supervisor.operations.clean import history
from agentflowd.views.usage import PacketView, Reconciliation, UsageView, root_usage


class Rotate(Body):
    rotate_after_tasks: Count | None = None
    rotate_after_phases: Count | None = None


class NewUsage(UsageRecord, defer_build=False):
    provider: KnownProvider


class Reports(Body):
    reports: dict[str, str] = Field(description="The text of each CodeBurn report, by its name.")


@router.changes("/rotate")
async def rotate(chosen: Chosen, body: Rotate) -> PacketView:
    """The packet for a fresh chat. A threshold that is left out stays as it is."""
    await chosen.command(
        lambda root: rotation.rotate(root, body.rotate_after_tasks, body.rotate_after_phases)
    )
    return PacketView(**dict(rotation_packet.packet(chosen.root)))


@router.changes("/usage/record")
async def record_usage(chosen: Chosen, body: NewUsage) -> UsageView:
    await chosen.command(lambda root: usage.record(root, UsageRecord(**dict(body))))
    return UsageView(roots=[root_usage(chosen.root, chosen.world.clock.now())])


@router.reads("/usage")
async def read_usage(roots: AllRoots, repo: Repo = None, root: RootId = None) -> UsageView:
    """The repository's roots, the retired ones too."""
    found, now = await history(roots, repo, root), roots.world.clock.now()
    return UsageView(roots=[root_usage(each, now, retired=retired) for each, retired in found])


@router.changes("/usage/optimize")
async def optimize(
    roots: AllRoots, body: Reports, repo: Repo = None, root: RootId = None
) -> Reconciliation:
    """It changes nothing."""
    candidates, sessions = await to_thread.run_sync(codeburn.read, body.reports)
    known = [each for each, _ in await history(roots, repo, root)]
    return Reconciliation(findings=candidates, sessions=codeburn.join(known, sessions))
