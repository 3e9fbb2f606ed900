"""How a root ends. Having nothing to do is never success: only a passed audit is."""

from collections.abc import Mapping

from agentflowd.core.flow import relatives, requests
from agentflowd.core.model import Events, Reason, Root, Task
from agentflowd.core.model.events.proof import Contrasted
from agentflowd.core.model.events.root import Completed, Halted
from agentflowd.core.model.stages import Dropped, is_finished
from agentflowd.core.proof import audit, checks, evidence, fails_without, rows
from agentflowd.core.proof.check_runs import Trial
from agentflowd.core.proof.rows import PlacedRow
from agentflowd.core.staging import merge_queue


def awaiting_final_run(root: Root) -> list[PlacedRow]:
    return [
        row
        for row in rows.required(root)
        if row.needs_final_run
        and not evidence.is_proven(root, row)
        and f"row:{row.key}" not in root.topics
    ]


def is_contrasted_last(row: PlacedRow) -> bool:
    """For a row of the root, the work is the whole root's."""
    return not row.task and row.row.local and not row.is_verify


def final_checked(root: Root, trials: Mapping[str, Trial], without: Mapping[str, Trial]) -> Events:
    """`trials` has the run on the staging tip by row, and `without` that on the base by command."""
    for row in awaiting_final_run(root):
        trial = trials[row.key]
        ran = trial.passed or trial.failures[-1].ending in ("exited", "timed-out")
        if trial.passed and not row.with_task:
            bare = without.get(row.command) if is_contrasted_last(row) else None
            yield Contrasted(row=row.key, contrast=fails_without.of(trial, bare))
        if ran:
            yield checks.observed(row, root.tip, trial, final=True)
        if row.task:
            yield from checks.note_flakes(root.tasks[row.task], [trial])
        if not trial.passed:
            verdict = "fails" if ran else "could not be checked"
            message = f"Row {row.key} {verdict} on the final commit. {trial.account()}"
            if ran and not row.task:
                message += "\n\nTo have it mended, reopen a task with `agentflowctl retry TASK`."
            yield from requests.ask(root, Reason.FINAL_CHECK, message, f"row:{row.key}", row.task)


def conclude(root: Root) -> Events:
    """Nothing is under way, and nothing can start."""
    unsettled = {
        Reason.PREFLIGHT,
        Reason.LANDING_FAILED,
        Reason.GRAPH_CHANGED,
        "graph",
    } & root.topics.keys()
    if not root.index.open and not unsettled and audit.audit(root).status == "complete":
        yield from requests.close_where(root, lambda request: True)
        yield Completed(commit=root.tip)
        return
    orphans = _orphans(root)
    if spent := [name for name in orphans if _is_spent_grouping(root, root.tasks[name])]:
        yield from merge_queue.finish(root, root.tasks[spent[0]], None)
        if "graph" in root.topics:  # It will confirm nothing, so no later commit would look again.
            yield from conclude(root)
        return
    if root.index.open:
        yield from _ask_about_orphans(root, orphans)
    else:
        yield from _ask_for_evidence(root)
    if not root.requests:
        yield from requests.ask(
            root, Reason.PREFLIGHT, "Nothing can move: see `agentflowctl audit`."
        )
    yield Halted()


def _ask_for_evidence(root: Root) -> Events:
    for row in rows.required(root):
        if not row.needs_final_run and not evidence.is_proven(root, row):
            means = "a waiver" if row.means != "outside" else f"{row.row.needed_lane} evidence"
            message = f"Row {row.key} needs {means} for commit {root.tip[:12]}: {row.row.text}"
            if (seen := evidence.latest(root, row)) and not seen.passed:
                mend = f'`agentflowctl retry {row.task or "TASK"} --note "…"` has it mended.'
                message += f"\n\n{seen}\n{mend}"
            yield from requests.ask(
                root, Reason.EVIDENCE_NEEDED, message, f"row:{row.key}", row.task
            )


def _orphans(root: Root) -> dict[str, str]:
    """The open tasks that need a rejected one, each with its id."""
    return {
        name: task.id
        for task in root.tasks.values()
        if isinstance(task.stage, Dropped) and task.stage.disposition == "rejected"
        for name in root.index.dependants[task.id]
        if not is_finished(root.tasks[name].stage)
    }


def _is_spent_grouping(root: Root, task: Task) -> bool:
    """Its members are closed and nothing waits for it, so there is nothing to ask."""
    waiting = (
        task.request or relatives.open_members(root, task) or relatives.open_dependants(root, task)
    )
    return root.index.is_grouping(task) and not waiting


def _ask_about_orphans(root: Root, orphans: Mapping[str, str]) -> Events:
    for name, need in orphans.items():
        message = (
            f"It needs {need}, which was rejected. Retry {need}, skip it, or skip this task too."
        )
        yield from requests.park(root, root.tasks[name], Reason.STUCK, message)
