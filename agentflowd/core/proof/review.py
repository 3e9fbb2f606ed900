"""A planned review is two independent passes, and a doubt gets one. All must approve."""

from collections.abc import Mapping, Sequence
from typing import Literal, get_args

from agentflowd.core.common import fenced, plain, some
from agentflowd.core.common.text import fitted
from agentflowd.core.flow import attempts, requests
from agentflowd.core.model import CommandRun, Events, Launch, Reason, Root, Task, task_graph
from agentflowd.core.model.events.tasks import ReviewOpened, TaskQueued, VerdictGiven
from agentflowd.core.model.facts import MAX_ASKED_CHARS, MAX_HANDED_ON_CHARS
from agentflowd.core.model.field_types import Axis
from agentflowd.core.model.records import Finding, Verdict
from agentflowd.core.model.worker_result import Result
from agentflowd.core.proof import doubts, evidence, rows


def is_planned(task: Task) -> bool:
    return task.planned and rows.is_reviewed(task.spec)


def axes(task: Task) -> tuple[Axis, ...]:
    return get_args(Axis) if is_planned(task) else ("specification",)


def open_if_needed(root: Root, task: Task) -> Events:
    if is_planned(task) or (task.doubts and doubts.can_review(root.policy, task.spec)):
        yield ReviewOpened(task=task.id)
    elif asked := doubts.for_the_owner(task):
        told = " ".join(doubts.told(root, task, doubt) for doubt in asked)
        message = f"The checks pass, but there is no review route to judge this. {told}"
        yield from requests.park(root, task, Reason.TESTS_CHANGED, message)
    else:
        yield from let_through(root, task, None)


def missing_axes(root: Root, task: Task) -> list[Axis]:
    under_way = {launch.axis for launch in root.live_launches(task)}
    return [axis for axis in axes(task) if axis not in task.verdicts and axis not in under_way]


def record_verdict(root: Root, launch: Launch, result: Result) -> Events:
    assert launch.axis
    verdict = Verdict(
        launch=launch.id,
        commit=result.reviewed_commit,
        approves=result.verdict == "approve",
        findings=result.report.findings,
    )
    yield VerdictGiven(task=launch.task, axis=launch.axis, verdict=verdict)


def task_objects(root: Root, task: Task, result: Result) -> Events:
    """A review task asks for changes. A writer who follows it gets them; else the owner does."""
    later = (root.tasks[name] for name in task_graph.reachable(root.index.dependants, task.id))
    writers = (t for t in later if root.index.has_worker(t) and t.spec.task_class == "coding")
    if failed := [claim.id for claim in result.acceptance if claim.status == "failed"]:
        cause = f"finds that {some(failed)} failed"
    elif not any(writer.stage.name == "waiting" for writer in writers):
        cause = "no coding task follows it"
    else:
        return
    found = listed(result.report.findings, MAX_ASKED_CHARS)
    message = f"This review asks for changes, and {cause}.\n\n{found}"
    yield from requests.park(root, task, Reason.CHANGES_REQUESTED, message.strip())


def is_complete(root: Root, task: Task) -> bool:
    return task.verdicts.keys() >= set(axes(task)) and not root.live_launches(task)


def reproductions(task: Task) -> list[str]:
    findings = (finding for verdict in task.verdicts.values() for finding in verdict.findings)
    return list(dict.fromkeys(finding.reproduce for finding in findings if finding.reproduce))


def conclude(root: Root, task: Task, runs: Mapping[str, CommandRun]) -> Events:
    raised: list[Finding] = []
    for axis, verdict in list(task.verdicts.items()):
        weighed = tuple(_weigh(finding, verdict, runs) for finding in verdict.findings)
        raised += weighed
        if weighed != verdict.findings:
            verdict = verdict.model_copy(update={"findings": weighed})
            yield VerdictGiven(task=task.id, axis=axis, verdict=verdict)
    if all(verdict.approves for verdict in task.verdicts.values()):
        yield from let_through(root, task, "review")
    elif accepted := [finding for finding in raised if finding.accepted]:
        feedback = f"The review asks for these changes.\n\n{listed(accepted)}"
        repeated = task.review_rounds > 0
        yield from attempts.send_back(
            root, task, "changes-requested", feedback, fails_approach=repeated
        )
    else:
        found = listed(raised, MAX_ASKED_CHARS)
        message = f"The review asks for changes, but no finding reproduces.\n\n{found}"
        yield from requests.park(root, task, Reason.FINDINGS_NOT_REPRODUCED, message.strip())


def let_through(root: Root, task: Task, seen_by: Literal["review", "owner"] | None) -> Events:
    # It may be right, as when later work replaced those lines. No check can tell.
    if task.chore and task.kept.left_as_before and seen_by != "owner":
        left = plain(some(task.kept.left_as_before))
        lost = (
            "the rejected work may stay" if task.chore.kind == "revert" else "your change is lost"
        )
        message = f"The agent left {left} as before the {task.chore.kind}, so there {lost}."
        yield from requests.park(root, task, Reason.LEFT_AS_BEFORE, message)
        return
    said = task.report.evidence if task.report else {}
    for row in rows.of_task(root, task):
        if row.means == "review":
            note = said.get(row.row.id, "")
            yield evidence.observed(row, task.kept.commit, seen_by=seen_by or "review", note=note)
    yield TaskQueued(task=task.id, cleared_by=seen_by)


def listed(findings: Sequence[Finding], room: int = MAX_HANDED_ON_CHARS) -> str:
    """Every finding has its place, however long the others are."""
    parts = fitted([part for finding in findings for part in _item_and_run(finding)], room)
    items = zip(parts[::2], parts[1::2], strict=True)
    return "\n".join(f"{item}\n{fenced(run)}" if run else item for item, run in items)


def _item_and_run(finding: Finding) -> tuple[str, str]:
    about = ", ".join(filter(None, (finding.severity, finding.place, finding.disposition)))
    item = f"- {finding.text} ({about})" if about else f"- {finding.text}"
    return plain(item), f"$ {finding.reproduce}\n{finding.output}" if finding.reproduce else ""


def _weigh(finding: Finding, verdict: Verdict, runs: Mapping[str, CommandRun]) -> Finding:
    if not finding.reproduce:
        # Beside an approval it is only a remark.
        return finding.model_copy(
            update={"disposition": None if verdict.approves else "taken-on-trust"}
        )
    run = runs[finding.reproduce]
    disposition = "not-reproduced" if run.passed else "reproduced"
    if run.ending != "exited" or run.could_not_execute:
        disposition = "could-not-run"
    return finding.model_copy(update={"disposition": disposition, "output": run.output[-4000:]})
