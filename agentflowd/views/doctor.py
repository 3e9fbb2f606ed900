"""What `doctor` found, and how the routes that a plan needs late have answered."""

from collections.abc import Iterator

from agentflowd.core.common import counted
from agentflowd.supervisor.operations.doctor import Symptom
from agentflowd.supervisor.operations.trial_calls import Call
from agentflowd.views.base import View, table


class Diagnosis(View):
    live: bool
    faults: int
    findings: list[Symptom]

    def lines(self) -> Iterator[str]:
        rows = []
        for finding in self.findings:
            first, *rest = finding.message.split("\n")
            status = "FAULT" if finding.status == "fault" else finding.status
            rows += [(status, finding.subject, first), *(("", "", line) for line in rest)]
        yield from table(rows, margin="")
        if self.faults:
            yield f"\n{counted(self.faults, 'fault')} to mend."
        elif self.live:
            yield "\nNo fault."
        else:
            yield "\nNo fault. `--live` also makes one real call per route."


def diagnosis(findings: list[Symptom], *, live: bool) -> Diagnosis:
    faults = sum(finding.status == "fault" for finding in findings)
    return Diagnosis(live=live, faults=faults, findings=findings, exit_status=min(faults, 1))


class TriedRoutes(View):
    calls: dict[str, Call]

    def lines(self) -> Iterator[str]:
        for name, call in self.calls.items():
            if call.passed:
                yield f"Route {name}, which is needed later, {call.account}."
            else:
                yield f"FAULT: route {name} is needed later, and a trial call failed:"
                yield call.account
