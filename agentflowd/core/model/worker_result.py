"""The form of a worker's result.json."""

from typing import Annotated, Literal

from pydantic import AliasChoices, BaseModel, BeforeValidator, ConfigDict, Field
from pydantic.alias_generators import to_camel

from agentflowd.core.model.field_types import Lane, Scope, Text
from agentflowd.core.model.records import Finding, Report

SCHEMA = "coding-agent-worker-result/v1"


MAX_FINDINGS = 100


class _Answer(BaseModel):
    """Unknown keys are passed over, and null stands for a key left out."""

    model_config = ConfigDict(alias_generator=to_camel, defer_build=True)


class RowClaim(_Answer):
    id: Text
    status: Literal["passed", "failed", "untested"]
    evidence: Text = ""
    lane: Lane | None = None
    scope: Scope | None = None


class ReportedFinding(_Answer):
    text: Text = Field(
        validation_alias=AliasChoices("text", "summary", "message", "description", "title")
    )
    severity: Text = ""
    file: Text = ""
    line: int | None = None
    reproduce: Text = Field("", description="A shell command that fails while the fault is there.")


def _as_finding(value: object) -> object:
    return {"text": value} if isinstance(value, str) else value


class Result(_Answer):
    schema_name: Literal["coding-agent-worker-result/v1"] = Field(alias="schema")
    task: Text
    contract_digest: Text
    outcome: Literal["completed", "failed", "blocked"]
    summary: Text = ""
    question: Text = ""
    acceptance: tuple[RowClaim, ...] = ()
    changed_files: tuple[str, ...] = ()
    remaining_risks: tuple[str, ...] = ()
    verdict: Literal["approve", "changes-requested"] | None = None
    reviewed_commit: Text = ""
    findings: tuple[Annotated[ReportedFinding, BeforeValidator(_as_finding)], ...] = Field(
        (), max_length=MAX_FINDINGS
    )

    @property
    def report(self) -> Report:
        findings = (
            Finding(
                text=found.text,
                severity=found.severity,
                place=f"{found.file}:{found.line}" if found.line else found.file,
                reproduce=found.reproduce or None,
            )
            for found in self.findings
        )
        return Report(
            summary=self.summary,
            evidence={claim.id: claim.evidence for claim in self.acceptance},
            findings=tuple(findings),
            risks=self.remaining_risks,
        )
