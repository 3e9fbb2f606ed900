"""What `doctor` found."""

from collections.abc import Iterator

from agentflowd.core.common.text import counted
from agentflowd.supervisor.operations.doctor import Symptom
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
