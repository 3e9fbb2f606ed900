"""The account of a root: what to look at first, what landed, and what proves it."""

from collections import Counter
from collections.abc import Iterable, Iterator
from datetime import datetime
from itertools import accumulate
from typing import Literal

from pydantic import BaseModel

from agentflowd.core.common import counted, some
from agentflowd.core.model import Phase, Root, Task
from agentflowd.core.model.facts import Activity
from agentflowd.core.proof import doubts, ignored_files, words
from agentflowd.supervisor.root import Supervisor
from agentflowd.views import acceptance, network, pages, status, tasks, usage
from agentflowd.views.base import View, duration
from agentflowd.views.history import Review, Setback, history_of
from agentflowd.views.pages import (
    Badge,
    Bar,
    Code,
    Figures,
    Heading,
    Line,
    Paragraph,
    Part,
    Table,
    Tone,
    Verbatim,
)
from agentflowd.views.requests import RequestView, open_requests
from agentflowd.views.why import LaunchLine, launch_line

_TONES: dict[Tone, str] = {
    "good": "GOAL_COMPLETE LANDED done proven passed delivered approve",
    "bad": "failed invalid rejected",
    "warn": "USER_ACTION_REQUIRED PAUSED blocked waived flaky sent changes-requested reviewed not",
    "busy": "RUNNING running checking reviewing landing watching",
}
_ACTIVITIES: dict[Activity | Literal["unrecorded"], str] = {
    "agents": "Agents",
    "setup": "Setup",
    "checks": "Checks",
    "owner": "Waiting for you",
    "provider": "Waiting for a provider",
    "ci": "Waiting for CI",
    "daemon": "The daemon",
    "unrecorded": "Not recorded",
}
_MOST_LINES = 15
_TONE_OF = {word: tone for tone, words in _TONES.items() for word in words.split()}


class TaskAccount(BaseModel):
    id: str
    title: str
    state: str
    why: str
    commits: list[str]  # Empty unless its work is on the staging branch.
    paths: tuple[str, ...]
    left_out: str
    changed_tests: tuple[str, ...]
    proof: words.Word | None
    doubts: list[str]
    lost_tests: list[str]
    flaky: list[str]
    flaky_tests: list[str]
    summary: str
    risks: tuple[str, ...]


class TimeShare(BaseModel):
    spent_on: Activity | Literal["unrecorded"]
    seconds: float
    share: float


class RootReport(View):
    root: str
    goal: str
    state: Phase
    branch: str
    base: str
    tip: str
    at: float
    budget: status.Budget
    tasks: list[TaskAccount]
    rows: list[acceptance.RowView]
    reviews: list[Review]
    setbacks: list[Setback]
    launches: list[LaunchLine]
    time: list[TimeShare]  # From the start to completion, or until now.
    usage: usage.RootUsage
    requests: list[RequestView]
    waits: list[str]
    network: network.Network

    def lines(self) -> Iterable[str]:
        return [pages.markdown(self.parts())]

    def parts(self) -> Iterator[Part]:
        yield Heading(1, [self.root, _badge(self.state)])
        yield Paragraph(self.goal)
        done = sum(task.state == "done" for task in self.tasks)
        yield Figures(
            {
                "Tasks done": f"{done} of {len(self.tasks)}",
                **self._row_counts(),
                "Launches": f"{self.budget.launches} of {self.budget.cap}",
                "Time": duration(self.usage.elapsed_seconds),
                "Waiting for you": counted(len(self.requests), "request"),
            }
        )
        written = f"{datetime.fromtimestamp(self.at).astimezone():%Y-%m-%d %H:%M %Z}"
        tip, base = _commit(self.tip), _commit(self.base)
        yield Paragraph([f"As of {written},", Code(self.branch), "is at", tip, "on top of", base])
        for title, section in (
            ("Changes to tests", self._changed_tests()),
            ("Work that its checks do not prove", self._doubts()),
            ("What waits", self._waiting()),
            ("What landed", self._landed()),
            ("Acceptance", self._acceptance()),
            ("Without the work", self._failures_without()),
            ("Flaky checks", self._flaky()),
            ("Network", self.network.parts()),
            ("Reviews", self._reviews()),
            ("Sent back", self._setbacks()),
            ("Where the time went", self._time()),
            ("Launches", self._timeline()),
            ("Usage", self._usage()),
        ):
            if parts := list(section):
                yield from (Heading(2, title), *parts)

    def _row_counts(self) -> dict[str, str]:
        """A review or a waiver lets a root complete, but must not read as proof."""
        settled = Counter(row.proof for row in self.rows if row.proven)
        proven = settled.pop("proven", 0)
        weaker = {word.capitalize(): counted(n, "row") for word, n in settled.items()}
        return {"Rows proven": f"{proven} of {len(self.rows)}"} | weaker

    def _changed_tests(self) -> Iterator[Part]:
        rows: list[list[Line]] = [
            [task.id, _badge(task.state), Code(path)]
            for task in self.tasks
            for path in task.changed_tests
        ]
        if not rows:
            yield Paragraph("No task changed a test or a test setting that its plan did not name.")
            return
        yield Paragraph("Read these first: they judge the work, and the plan did not name them.")
        yield Table(["Task", "State", "File"], rows)

    def _doubts(self) -> Iterator[Part]:
        if doubted := [task for task in self.tasks if task.doubts]:
            yield Table(
                ["Task", "Standing", "Why"],
                [[t.id, _badge(t.proof or t.state), " ".join(t.doubts)] for t in doubted],
            )

    def _failures_without(self) -> Iterator[Part]:
        for row in self.rows:
            if row.proof == "proven" and (found := row.without_the_work) and found.output:
                yield Heading(3, [row.key, Code(some(found.tests, 3))])
                yield Verbatim("\n".join(found.output.splitlines()[-_MOST_LINES:]))

    def _waiting(self) -> Iterator[Part]:
        for request in self.requests:
            yield Heading(3, [request.id, request.task or "", Badge(request.reason, "warn")])
            yield Verbatim(request.message)
            yield Verbatim("\n".join(request.commands))
        yield from map(Paragraph, self.waits)
        if unfinished := [task for task in self.tasks if task.state != "done"]:
            yield Heading(3, "Tasks that are not done")
            yield Table(
                ["Task", "Title", "State", "Why"],
                [[t.id, t.title, _badge(t.state), t.why] for t in unfinished],
            )

    def _landed(self) -> Iterator[Part]:
        if not (landed := [task for task in self.tasks if task.commits or task.state == "done"]):
            yield Paragraph("Nothing has landed.")
            return
        yield Table(
            ["Task", "Title", "Proof", "Commit", "Files", "Its writer says"],
            [
                [
                    t.id,
                    t.title,
                    _badge(t.proof) if t.proof else "",
                    [*map(_commit, t.commits)] or t.why,
                    Code(some(t.paths)),
                    t.summary,
                ]
                for t in landed
            ],
        )
        yield from (Paragraph(task.left_out) for task in landed if task.left_out)
        if risks := [[task.id, risk] for task in landed for risk in task.risks]:
            yield Heading(3, "Risks that the writers name")
            yield Table(["Task", "Risk"], risks)

    def _acceptance(self) -> Iterator[Part]:
        if early := sum(row.status == "passed" and not row.proven for row in self.rows):
            yield Paragraph(f"Yet to be run on the final commit: {counted(early, 'row')}.")
        if self.rows:
            yield Table(
                ["Row", "Must hold", "Status", "Evidence", "Commit"],
                [
                    [
                        row.key,
                        row.text,
                        _badge(row.proof),
                        _grounds(row),
                        _commit(row.evidence.commit) if row.evidence else "",
                    ]
                    for row in self.rows
                ],
            )

    def _flaky(self) -> Iterator[Part]:
        found = [(task.id, command) for task in self.tasks for command in task.flaky]
        found += [
            (row.task or self.root, row.check)
            for row in self.rows
            if row.check and row.evidence and row.evidence.flaky
        ]
        if found:
            yield Paragraph("Each failed once, and then passed twice on the same commit.")
            yield Table(["Of", "Check"], [[of, Code(check)] for of, check in dict.fromkeys(found)])
        tests: list[list[Line]] = [[t.id, Code(x)] for t in self.tasks for x in t.flaky_tests]
        if tests:
            yield Table(["Of", "Test"], tests)

    def _reviews(self) -> Iterator[Part]:
        if not self.reviews:
            return
        yield Table(
            ["Launch", "Task", "Axis", "Verdict", "Commit"],
            [
                [
                    each.verdict.launch,
                    each.task,
                    each.axis,
                    _badge("approve" if each.verdict.approves else "changes-requested"),
                    _commit(each.verdict.commit),
                ]
                for each in self.reviews
            ],
        )
        findings: list[list[Line]] = [
            [
                each.verdict.launch,
                each.task,
                [found.text, Code(found.place)],
                found.severity,
                [found.disposition or "", Code(found.reproduce or "")],
            ]
            for each in self.reviews
            for found in each.verdict.findings
        ]
        if findings:
            yield Heading(3, "Findings")
            yield Table(["Launch", "Task", "Finding", "Severity", "Outcome"], findings)

    def _setbacks(self) -> Iterator[Part]:
        if self.setbacks:
            yield Table(
                ["Launch", "Task", "Why"], [[s.launch or "", s.task, s.why] for s in self.setbacks]
            )

    def _time(self) -> Iterator[Part]:
        if not (spent := [each for each in self.time if each.seconds]):
            return
        ends = list(accumulate(each.share for each in spent))
        yield Paragraph(
            "Each moment is shared equally among the agents and commands that ran in it."
        )
        yield Table(
            ["Spent on", "Time", "Share", f"Of {duration(sum(x.seconds for x in spent))}"],
            [
                [
                    _ACTIVITIES[each.spent_on],
                    duration(each.seconds),
                    f"{round(100 * end) - round(100 * start)}%",  # So that they add up to 100.
                    Bar(start, end, "busy"),
                ]
                for each, start, end in zip(spent, [0, *ends], ends, strict=False)
            ],
        )

    def _timeline(self) -> Iterator[Part]:
        if not self.launches:
            return
        began = min(each.started for each in self.launches)
        whole = max(each.started + each.seconds for each in self.launches) - began or 1
        sent_back = {setback.launch for setback in self.setbacks}
        yield Table(
            ["Launch", "Task", "Model", "Outcome", "Began", "Took", f"Over {duration(whole)}"],
            [
                [
                    each.id,
                    f"{each.task}, {each.part}",
                    each.served,
                    outcome,
                    f"{datetime.fromtimestamp(each.started):%H:%M:%S}",
                    duration(each.seconds),
                    Bar(
                        (each.started - began) / whole,
                        (each.started + each.seconds - began) / whole,
                        outcome.tone,
                    ),
                ]
                for each in sorted(self.launches, key=lambda each: each.started)
                for undone in [each.id in sent_back and each.outcome == "delivered"]
                for outcome in [_badge("sent back" if undone else each.outcome)]
            ],
        )

    def _usage(self) -> Iterator[Part]:
        used = self.usage
        yield Figures(
            {
                "Agents' time": duration(used.agent_seconds),
                "Tokens in": f"{used.input_tokens:,}",
                "Of those, cached": f"{used.cached_tokens:,}",
                "Tokens out": f"{used.output_tokens:,}",
                "List-price estimate": used.estimate,
            }
        )
        yield from map(Paragraph, used.credit_lines())


async def report(supervisor: Supervisor, *, name_root: bool) -> RootReport:
    history = await history_of(supervisor)
    root, now = supervisor.root, supervisor.world.clock.now()
    standing = {
        verdict.launch: Review(task=task.id, axis=axis, verdict=verdict)
        for task in root.tasks.values()
        for axis, verdict in task.verdicts.items()
    }
    elapsed = (root.finished_at or now) - (root.started_at or root.finished_at or now)
    found = RootReport(
        root=root.id,
        goal=root.approval.plan.goal,
        state=supervisor.phase,
        branch=root.branch,
        base=root.base,
        tip=root.tip,
        at=now,
        budget=status.Budget(launches=root.spent, cap=root.cap),
        tasks=[_account(root, task, now) for task in root.tasks.values()],
        rows=acceptance.acceptance(root).rows,
        reviews=list((history.reviews | standing).values()),
        setbacks=history.setbacks,
        launches=[launch_line(supervisor, x, now) for x in root.launches.values() if x.started],
        time=_shares(supervisor.time_spent, elapsed),
        usage=usage.root_usage(root, now),
        requests=open_requests(supervisor, name_root=name_root),
        waits=list(status.waits(root)),
        network=network.of(root),
    )
    await supervisor.flushed()
    return found


def _shares(spent: dict[Activity, float], elapsed: float) -> list[TimeShare]:
    """Version 0.1 recorded none, and a root that cannot be opened records no more."""
    known = sum(spent.values())
    seconds = {str(name): max(0, each) for name, each in spent.items()}
    seconds["unrecorded"] = elapsed - known if elapsed - known > 0.01 else 0
    whole = sum(seconds.values()) or 1
    shares = {name: seconds.get(name, 0) / whole for name in _ACTIVITIES}
    return [TimeShare(spent_on=name, seconds=x * elapsed, share=x) for name, x in shares.items()]


def _account(root: Root, task: Task, now: float) -> TaskAccount:
    state = tasks.state_of(root, task)
    return TaskAccount(
        id=task.id,
        title=task.spec.label,
        state=state,
        why=tasks.why(root, task, now),
        commits=[] if state == "rejected" else [root.as_staged(c) for c in task.landed],
        paths=task.work.paths if task.work else (),
        left_out=ignored_files.for_owner(task),
        changed_tests=task.judge_changes,
        proof=words.of_task(root, task),
        doubts=[doubts.told(root, task, doubt) for doubt in task.doubts],
        lost_tests=[
            x for doubt in task.doubts if doubt.kind == "tests-lost" for x in doubt.subjects
        ],
        flaky=task.flaky,
        flaky_tests=task.flaky_tests,
        summary=task.report.summary if task.report else "",
        risks=task.report.risks if task.report else (),
    )


def _grounds(row: acceptance.RowView) -> Line:
    if row.waiver:
        return f"waived by {row.waiver.decision}"
    if not (seen := row.evidence):
        return Code(row.check or "")
    if seen.seen_by == "daemon":
        ran = "run again on the final commit" if seen.final else "run by the daemon"
        without = f"; it {row.without_the_work}" if row.without_the_work and seen.passed else ""
        said = f"{ran}; {row.count}{without}"
        return [Code(row.check or ""), said, *([_badge("flaky")] if seen.flaky else [])]
    return f"seen by {seen.seen_by} ({seen.lane}, {seen.scope}). {seen.note}"


def _badge(word: str) -> Badge:
    return Badge(word, _TONE_OF.get(word.split()[0], "quiet"))


def _commit(commit: str) -> Code:
    return Code(commit[:12])
