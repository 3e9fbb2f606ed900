"""Gates: tasks that CI proves, with no launch.

    pinned → pushed → watched → passed, with a receipt
                         └→ red → triage → successor gate → superseded

A red gate stays open and is still watched, so a person's green re-run closes it too.
"""

from collections.abc import Iterator

from agentflowd.core.ci import gate_evidence, gate_repair
from agentflowd.core.common import Refusal, plain
from agentflowd.core.flow import requests
from agentflowd.core.model import Events, Phase, Policy, Reason, Root, Task, TaskSpec
from agentflowd.core.model.effects import Effect, Effects
from agentflowd.core.model.events.gates import (
    GateFailed,
    GateHeld,
    GateObserved,
    GateOpened,
    GatePassed,
    GatePushed,
    work_before,
)
from agentflowd.core.model.events.tasks import TaskFinished
from agentflowd.core.model.gate_state import Watch
from agentflowd.core.model.stages import Watching
from agentflowd.core.model.workflow_runs import Observation, Pull
from agentflowd.core.proof import reopening

_ADVICE = {
    "failed": "Re-run it on GitHub and recheck, or retry the gate on the staging tip.",
    "duplicate": "Re-run or delete the runs that did not pass, then recheck.",
    "deadline": "A workflow must be triggered by this push or pull request, and starts for no "
    "pull request that conflicts with its base. If it skips drafts, mark this one ready on GitHub. "
    "Recheck to wait as long again.",
}
_FOREIGN_HEAD = (
    "Someone else pushed to the branch. Save their commits on another branch, delete this one on "
    "GitHub, and recheck."
)


class PushGate(Effect):
    task: str
    commit: str


class WatchGate(Effect):
    task: str
    commit: str
    deadline: float | None
    seen: Observation | None


class AwaitRerun(WatchGate):
    """The gate waits for a repair or for the owner, so it alone keeps no root running."""

    is_work = False


def faults(spec: TaskSpec, policy: Policy) -> Iterator[str]:
    for permission in ("push", "hosted_tests"):
        if not getattr(policy.permissions, permission):
            yield (
                f"ci: the gate is unreachable without the {permission} permission; "
                "set it under [permissions] in .agentflow/policy.toml"
            )


def pin(root: Root, task: Task) -> Events:
    if (watch := root.gates.get(task.id)) and watch.commit != root.tip:
        yield from gate_repair.abandon(root, task)
    yield GateOpened(task=task.id, commit=root.tip)
    yield from _hold_unless_permitted(root, task)


def settle(root: Root) -> Events:
    for task, watch in watched(root):
        if watch.deadline is None and not task.request:
            # A later commit may be on GitHub by now, and then this one would start no run.
            yield GateOpened(task=task.id, commit=watch.commit if watch.repository else root.tip)
        yield from _hold_unless_permitted(root, task)
    yield from gate_repair.settle(root)
    if root.gates and not root.index.open and root.phase is Phase.RUNNING:
        if outdated := _outdated(root):
            for task in outdated:
                yield from reopening.reopen(
                    root, task, "Work that it needs has landed since its pass."
                )
        else:
            yield from gate_evidence.prove_final_commit(root)


def due(root: Root) -> Effects:
    unpushed = []
    for task, watch in watched(root):
        if not (watch.pushed or task.request):
            unpushed.append((watch.order, task.id, watch.commit))
        elif watch.pushed and is_watched(root, task):
            kind = AwaitRerun if _is_in_other_hands(root, task) else WatchGate
            yield kind(task.id, watch.commit, watch.deadline, watch.seen)
    # Oldest first and one at a time: a commit starts its runs only as the branch's head.
    # As with any claim, the graph must first have confirmed each reopening.
    if unpushed and root.phase is Phase.RUNNING and not root.is_reopening:
        _, name, commit = min(unpushed)
        yield PushGate(name, commit)


def watched(root: Root) -> list[tuple[Task, Watch]]:
    gates = ((root.tasks[name], watch) for name, watch in root.gates.items())
    return [(task, watch) for task, watch in gates if isinstance(task.stage, Watching)]


def is_watched(root: Root, task: Task) -> bool:
    permitted = root.policy.permissions.hosted_tests
    return permitted and isinstance(task.stage, Watching) and root.phase is not Phase.CANCELLED


def unrepaired(root: Root) -> list[str]:
    """An account of each open gate that is red, and for which no repair has landed."""
    return [
        plain(f"Gate {task.id} failed: {watch.seen.summary}. Have it repaired, or skip it.")
        for task, watch in watched(root)
        if watch.seen
        and watch.seen.broken_runs
        and not (watch.triage and root.tasks[watch.triage].landed)
    ]


def find(root: Root, name: str | None, pull: int | None) -> Task:
    """The gate that the owner means: by default the oldest open one, else the latest."""
    if name and root.task(name).id not in root.gates:
        raise Refusal("not-proven", f"{name} is no gate that has been pinned to a commit.")
    fitting = [
        root.tasks[each]
        for each, watch in sorted(root.gates.items(), key=lambda item: item[1].order)
        if name in (None, each) and pull in (None, watch.pull)
    ]
    if not fitting:
        place = f" on pull request {pull}" if pull is not None else ""
        raise Refusal(
            "not-proven", f"{root.id} has no started gate{place}: see `agentflowctl status`."
        )
    return next((task for task in fitting if isinstance(task.stage, Watching)), fitting[-1])


def pushed(root: Root, commit: str, repository: str, pull: Pull | None) -> Events:
    for task, watch in watched(root):
        if watch.commit == commit and not watch.pushed and not task.request:
            yield GatePushed(task=task.id, repository=repository, pull=pull and pull.number)


def is_news(root: Root, task: Task, seen: Observation) -> bool:
    """Whether `observed` has anything to record or to decide."""
    watch = root.gates[task.id]
    must_decide = _ends_waiting(seen) and not _is_in_other_hands(root, task)
    return must_decide or not watch.seen or watch.seen.gist != seen.gist


def wants_log(root: Root, task: Task, seen: Observation) -> bool:
    return bool(seen.broken_runs) and not root.gates[task.id].triage


def observed(root: Root, task: Task, seen: Observation, log: str = "") -> Events:
    """Act on an observation. One of another commit, or a replay, changes nothing."""
    watch = root.gates[task.id]
    ours = (watch.repository, watch.pull, watch.commit) == (seen.repository, seen.pull, seen.commit)
    if not (ours and is_watched(root, task) and is_news(root, task, seen)):
        return
    yield GateObserved(task=task.id, observation=seen)
    if seen.all_green:
        yield from _close(root, task, seen)
        return
    if _was_overtaken(root, watch, seen) and not _is_in_other_hands(root, task):
        yield from pin(root, task)
        return
    if not {run for red in watch.failures for run in red.failed_runs} >= set(seen.failed_runs):
        yield GateFailed(task=task.id)
    if wants_log(root, task, seen):
        yield from requests.unpark(task)
        yield from gate_repair.begin(root, task, seen, log)
    elif _ends_waiting(seen) and not _is_in_other_hands(root, task):
        advice = _FOREIGN_HEAD if seen.head else _ADVICE.get(seen.state, "")
        yield from hold(root, task, f"No pass on {seen.subject}. {seen.summary}. {advice}")


def hold(root: Root, task: Task, message: str) -> Events:
    if not task.request:
        yield GateHeld(task=task.id)
        yield from requests.park(root, task, Reason.CI_GATE, plain(message).strip())


def _outdated(root: Root) -> list[Task]:
    """Closed gates that never saw some of the work that they stand for, such as a redone task's."""
    planned = (root.tasks[spec.id] for spec in root.approval.plan.tasks if spec.ci)
    return [
        task
        for task in planned
        if task.id in root.gates
        and task.disposition in (None, "superseded")
        and not set(root.gates[task.id].covers).issuperset(work_before(root, task.id))
    ]


def _hold_unless_permitted(root: Root, task: Task) -> Events:
    """A later approval can withdraw a permission from under a gate that the daemon added."""
    if lacking := next(faults(task.spec, root.policy), None):
        yield from hold(root, task, lacking)


def _close(root: Root, task: Task, seen: Observation) -> Events:
    yield from requests.close_about(root, task)
    yield GatePassed(task=task.id)
    yield from gate_evidence.prove(root, task, seen)
    yield TaskFinished(task=task.id, account=plain(f"CI passed on {seen.subject}. {seen.summary}"))


def _ends_waiting(seen: Observation) -> bool:
    """A listing of other commits' runs is stale, and may yet catch up."""
    return seen.expired or bool(seen.head) or (seen.settled and seen.state != "drifted")


def _is_in_other_hands(root: Root, task: Task) -> bool:
    return bool(task.request) or gate_repair.is_under_way(root, task.id)


def _was_overtaken(root: Root, watch: Watch, seen: Observation) -> bool:
    """The push for a later gate cancelled this commit's runs, or came before they could start."""
    last = max((w for w in root.gates.values() if w.repository), key=lambda w: w.order)
    never_ran = any(finding.state == "deadline" and not finding.runs for finding in seen.findings)
    cut_short = never_ran or bool(seen.failed_runs)
    return last.commit != watch.commit and cut_short and not seen.broken_runs
