"""Progress, and whether the owner's chat is due for a fresh start."""

from collections.abc import Iterable

from pydantic import BaseModel

from agentflowd.core import progress
from agentflowd.core.packet import Packet
from agentflowd.core.state import Root
from agentflowd.core.text import counted
from agentflowd.views.base import View


class RotationStatus(BaseModel):
    recommended: bool = False
    tasks: int = 0
    phases: int = 0
    after_tasks: int = 0
    after_phases: int = 0

    def __str__(self) -> str:
        by_tasks = self.tasks >= self.after_tasks
        done = counted(self.tasks, "task") if by_tasks else counted(self.phases, "phase")
        return (
            f"{done} done. If a chat steers this root, start a fresh one from "
            "`agentflowctl rotate`; the work goes on."
        )


def rotation_status(root: Root) -> RotationStatus:
    tasks, phases = progress.since_rotation(root)
    after_tasks, after_phases = progress.thresholds(root)
    return RotationStatus(
        recommended=progress.recommends_rotation(root),
        tasks=tasks,
        phases=phases,
        after_tasks=after_tasks,
        after_phases=after_phases,
    )


class PacketView(Packet, View):
    def lines(self) -> Iterable[str]:
        return [self.model_dump_json(by_alias=True, indent=2)]
