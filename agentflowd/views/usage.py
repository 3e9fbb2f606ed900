"""What roots used, CodeBurn's signals, and whether a chat is due for a fresh start."""

from collections.abc import Iterable, Iterator
from typing import Literal

from pydantic import BaseModel

from agentflowd.core.chat import rotation, usage
from agentflowd.core.chat.codeburn import Candidate, Joined
from agentflowd.core.chat.rotation_packet import FreshChatSummary
from agentflowd.core.common import counted, one_line
from agentflowd.core.model import Phase, Root
from agentflowd.core.model.facts import Usage
from agentflowd.core.model.field_types import ProviderName
from agentflowd.views.base import View, duration, table


class LaunchUsage(BaseModel):
    id: str
    task: str
    provider: ProviderName
    model: str | None
    session: str | None
    outcome: str | None
    usage: Usage | None


class RootUsage(BaseModel):
    id: str
    state: Phase
    retired: bool
    sessions: int
    rotations: int
    repeated_approaches: int
    completed_tasks: int
    accepted_results: int
    elapsed_seconds: float
    agent_seconds: float
    input_tokens: int
    cached_tokens: int
    output_tokens: int
    estimated_usd: float | None
    unpriced_launches: int
    credits: dict[ProviderName, usage.Credits]
    launches: list[LaunchUsage]

    def credit_lines(self) -> Iterator[str]:
        for provider, known in self.credits.items():
            source = f" ({known.actual_source})" if known.actual_source else ""
            yield (
                f"{self.id}, {provider} credits: allowance {_figure(known.allowance)}, actual "
                f"{_figure(known.actual)}{source}, estimated {_figure(known.estimated)}, "
                f"overshoot {_figure(known.overshoot)}"
            )

    @property
    def estimate(self) -> str:
        unpriced = f" ({self.unpriced_launches} unpriced)" if self.unpriced_launches else ""
        return _dollars(self.estimated_usd) + unpriced

    def cells(self) -> dict[str, str]:
        return {
            "root": f"{self.id} (retired)" if self.retired else self.id,
            "sessions": str(self.sessions),
            "repeats": str(self.repeated_approaches),
            "tasks": str(self.completed_tasks),
            "accepted": str(self.accepted_results),
            "time": duration(self.elapsed_seconds),
            "tokens in/out": f"{self.input_tokens:,}/{self.output_tokens:,}",
            "list-price estimate": self.estimate,
        }


class UsageView(View):
    roots: list[RootUsage]

    def lines(self) -> Iterator[str]:
        cells = [root.cells() for root in self.roots]
        if not cells:
            yield "No plan has run here."
            return
        yield from table([list(cells[0]), *(list(row.values()) for row in cells)], "")
        yield from (line for root in self.roots for line in root.credit_lines())


def root_usage(root: Root, now: float, *, retired: bool = False) -> RootUsage:
    launches = [x for x in root.launches.values() if x.started and x.outcome != "unstarted"]
    used, began = usage.total(root.launches.values()), root.started_at or now
    last = max((launch.ended or now for launch in launches), default=began)
    end = root.finished_at or (now if root.phase is Phase.RUNNING else last)
    return RootUsage(
        id=root.id,
        state=root.phase,
        retired=retired,
        sessions=len({launch.session or launch.id for launch in launches}),
        rotations=root.rotation.number,
        repeated_approaches=root.repeated_approaches,
        completed_tasks=rotation.completed(root)[0],
        accepted_results=sum(map(usage.is_delivery, launches)),
        elapsed_seconds=end - began,
        agent_seconds=sum((x.ended or now) - (x.started or now) for x in launches),
        input_tokens=used.input_tokens,
        cached_tokens=used.cached_tokens,
        output_tokens=used.output_tokens,
        estimated_usd=used.list_price_usd,
        unpriced_launches=usage.unpriced(root),
        credits=usage.credits(root),
        launches=[LaunchUsage.model_validate(x, from_attributes=True) for x in launches],
    )


class Reconciliation(View):
    savings_basis: Literal["third-party heuristic"] = "third-party heuristic"
    findings: list[Candidate]
    sessions: list[Joined]

    def lines(self) -> Iterator[str]:
        joined = {each.session: each for each in self.sessions}
        yield f"CodeBurn's savings are a {self.savings_basis}, not measured. Nothing was removed."
        for finding in self.findings:
            saving = _dollars(finding.heuristic_savings_usd)
            yield f"\n{one_line(finding.title)} (heuristic saving: {saving})"
            yield from _sessions(joined[name] for name in finding.sessions)
            if finding.unnamed_sessions:
                yield f"  and {finding.unnamed_sessions} more, which the report does not name"
        flagged = {name for finding in self.findings for name in finding.sessions}
        if others := [each for each in self.sessions if each.root and each.session not in flagged]:
            yield "\nOther sessions of these roots"
            yield from _sessions(others)
        delivered = sum(each.standing == "delivery" for each in self.sessions)
        yield f"\nDelivery evidence for {delivered} of {counted(len(self.sessions), 'session')}."


def _sessions(sessions: Iterable[Joined]) -> list[str]:
    return table(
        [
            (
                one_line(each.session),
                each.standing,
                f"{each.root}/{each.task} {each.launch}: {each.why}" if each.root else each.why,
            )
            for each in sessions
        ]
    )


def _dollars(amount: float | None) -> str:
    return "unknown" if amount is None else f"${amount:.2f}"


def _figure(amount: float | None) -> str:
    return "unknown" if amount is None else f"{amount:.12g}"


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
    tasks, phases = rotation.since_rotation(root)
    after_tasks, after_phases = rotation.thresholds(root)
    return RotationStatus(
        recommended=rotation.recommends_rotation(root),
        tasks=tasks,
        phases=phases,
        after_tasks=after_tasks,
        after_phases=after_phases,
    )


class PacketView(FreshChatSummary, View):
    def lines(self) -> Iterable[str]:
        return [self.model_dump_json(by_alias=True, indent=2)]
