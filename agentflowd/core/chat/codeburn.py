"""Joins CodeBurn's reports to delivery evidence. What it says is a signal, never a finding."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Literal

from pydantic import AliasChoices, BaseModel, ConfigDict, Field, TypeAdapter, ValidationError

from agentflowd.core.chat import usage
from agentflowd.core.common import Refusal, Value
from agentflowd.core.model import Launch, Root

# A report names sessions only in its prose, and at most five to a finding.
_NAMED = re.compile(r"/([\w.-]{1,200}) on \d{4}-\d\d-\d\d")
_UNNAMED = re.compile(r"\+(\d{1,9}) more")
# For Codex the id may be the transcript's whole file name, which ends in the session's UUID.
_ROLLOUT = re.compile(r"^rollout-.*-([0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12})$")
# Before 0.9.16 a finding has no id.
_KINDS = {"low-worth": "low-worth-sessions", "context-heavy": "context-heavy-sessions"}


class _Outside(BaseModel):
    model_config = ConfigDict(defer_build=True, allow_inf_nan=False)


class _Finding(_Outside):
    id: str | None = None
    title: str
    explanation: str = ""
    severity: str = ""
    savings: float | None = Field(None, alias="estimatedSavingsUSD")


class BurnSession(_Outside):
    id: str = Field(validation_alias=AliasChoices("sessionId", "Session ID"))
    provider: str | None = None
    cost: float | None = Field(None, validation_alias=AliasChoices("cost", "Cost (USD)"))


class _Optimize(_Outside):
    findings: list[_Finding]


class _Export(_Outside):
    sessions: list[BurnSession]


class Candidate(Value):
    title: str
    kind: str | None
    severity: str
    heuristic_savings_usd: float | None
    sessions: list[str]
    unnamed_sessions: int


class Joined(Value):
    session: str
    standing: Literal["delivery", "observation"]
    why: str
    estimated_cost_usd: float | None
    root: str | None = None
    task: str | None = None
    launch: str | None = None
    result_digest: str | None = None


def read(reports: Mapping[str, str]) -> tuple[list[Candidate], list[BurnSession]]:
    """`reports` has each file's text by its name: of `optimize`, `sessions` or `export`."""
    candidates: list[Candidate] = []
    sessions: dict[str, BurnSession] = {}
    for name, text in reports.items():
        if isinstance(report := _read(name, text), _Optimize):
            candidates += map(_candidate, report.findings)
        else:
            listed = report.sessions if isinstance(report, _Export) else report
            sessions |= {session.id: session for session in listed}
    named = {name: BurnSession.model_construct(id=name) for c in candidates for name in c.sessions}
    return candidates, list((named | sessions).values())


def join(roots: Iterable[Root], sessions: Iterable[BurnSession]) -> list[Joined]:
    launches = defaultdict(list)
    for root in roots:
        for launch in root.launches.values():
            launches[launch.session].append((root, launch))
    return [_join(session, launches[_ROLLOUT.sub(r"\1", session.id)]) for session in sessions]


def _read(name: str, text: str) -> _Optimize | _Export | list[BurnSession]:
    reports: TypeAdapter[_Optimize | _Export | list[BurnSession]]
    reports = TypeAdapter(_Optimize | _Export | list[BurnSession])
    try:
        return reports.validate_json(text)
    except ValidationError:
        raise Refusal(
            "bad-report",
            f"{name} is not the JSON of `codeburn optimize --format json`, "
            "`codeburn sessions --format json` or `codeburn export -f json`",
        ) from None


def _candidate(finding: _Finding) -> Candidate:
    guessed = next((kind for words, kind in _KINDS.items() if words in finding.title), None)
    sessions = _NAMED.findall(finding.explanation)
    more = _UNNAMED.search(finding.explanation) if sessions else None
    return Candidate(
        title=finding.title,
        kind=finding.id or guessed,
        severity=finding.severity,
        heuristic_savings_usd=finding.savings,
        sessions=sessions,
        unnamed_sessions=int(more[1]) if more else 0,
    )


def _join(session: BurnSession, launches: list[tuple[Root, Launch]]) -> Joined:
    ours = [pair for pair in launches if session.provider in (None, pair[1].provider)]
    if not ours:
        why = "its provider is not the launch's" if launches else "no launch had this session"
        return Joined(
            session=session.id, standing="observation", why=why, estimated_cost_usd=session.cost
        )
    root, launch = max(reversed(ours), key=lambda pair: usage.is_delivery(pair[1]))
    delivered = usage.is_delivery(launch)
    return Joined(
        session=session.id,
        standing="delivery" if delivered else "observation",
        why=f"{launch.role} result accepted" if delivered else launch.outcome or "no result yet",
        estimated_cost_usd=session.cost,
        root=root.id,
        task=launch.task,
        launch=launch.id,
        result_digest=launch.result_digest if delivered else None,
    )
