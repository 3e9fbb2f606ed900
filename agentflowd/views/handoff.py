"""A launch's preflight, as a dry run."""

from collections.abc import Iterable

from agentflowd.core.common import counted
from agentflowd.core.launch.handoff_size import HandoffSize
from agentflowd.core.launch.preflight import Snapshot
from agentflowd.views.base import View, table


class DryRun(View):
    ok: bool
    blockers: list[str]
    package: HandoffSize
    package_status: str
    decision_ref: str | None
    snapshot: Snapshot
    handoff: str

    def lines(self) -> Iterable[str]:
        seen, sent = self.snapshot, self.package
        limit = f"limit {sent.limit:,}, " if sent.limit else ""
        yield f"Preflight of {seen.task}: {'passes' if self.ok else 'fails'} (a dry run)"
        yield from table(
            [
                (
                    "route",
                    " ".join(filter(None, (seen.provider, seen.model, seen.effort, seen.role))),
                ),
                ("base", seen.base),
                ("writes", ", ".join(seen.writes) or "nothing"),
                (
                    "lease",
                    f"epoch {seen.epoch}, claim {seen.generation}, revision {seen.policy_revision}",
                ),
                ("budget", f"{seen.launches}/{seen.cap} launches"),
                (
                    "package",
                    f"{counted(sent.files, 'file')}, {sent.bytes:,} bytes, "
                    f"{sent.duplicate_bytes:,} duplicate ({limit}{self.package_status})",
                ),
                ("digest", sent.digest),
            ]
        )
        yield from (f"  ! {blocker}" for blocker in self.blockers)
