"""Steps one root by hand: the real core and effects, on the simulation's twins.

Workers and CI wait until the test answers for them, and time stands still until it sets `now`.
A check passes unless its command is in `failing`, and fails without the work.
"""

import atexit
import json
from contextlib import suppress
from itertools import count

import pytest

from agentflowd.core import traversal
from agentflowd.core.ci import gates
from agentflowd.core.common import Refusal
from agentflowd.core.flow import lease, phases
from agentflowd.core.model import Decision, Event, Plan, Policy, Work, effects
from agentflowd.core.model.facts import Exit
from agentflowd.core.model.records import Approval
from agentflowd.core.model.worker_result import SCHEMA
from agentflowd.core.model.workflow_runs import WorkflowRun
from agentflowd.core.owner import approval
from agentflowd.core.proof import audit, rows
from agentflowd.store import snapshots
from agentflowd.supervisor.context import Context
from agentflowd.supervisor.effects import PERFORMERS
from agentflowd.supervisor.effects.workers import examine
from tests.simulation import scripted
from tests.simulation.clock import VirtualLoop
from tests.simulation.fate import Fate
from tests.simulation.git import Repository
from tests.simulation.github import WORKFLOW

MAIN = "refs/heads/main"
OWNER = Decision(by="owner", reference="call-7", reason="Agreed")
ROUTE = {"provider": "claude", "model": "claude-sonnet-5", "effort": "medium"}

_LOOP = VirtualLoop()  # Making one costs more than most steps.
atexit.register(_LOOP.close)


def row(name="A1", check=None, **fields):
    return {"id": name, "text": f"{name} holds", "check": check} | fields


def task(name, **fields):
    spec = {"id": name, "prompt": f"Make {name}", "writes": [f"{name}.txt"]}
    return spec | {"acceptance": [row(check=f"check {name}")]} | fields


def approval_of(tasks, policy=None, **keys):
    plan = Plan.model_validate({"id": "goal", "goal": "Reach it", "task": tasks} | keys)
    routes = {"routes": {"coding": ROUTE, "review": ROUTE}}
    places = {"git_dir": "/r/.git", "checkout": "/r", "path": "", "target": "main"}
    policy = Policy.model_validate(routes | (policy or {}))
    return Approval(plan=plan, policy=policy, base="base", **places)


class ByHand:
    def __init__(self, *tasks, start=True, failing=(), **keys):
        self.now, self.failing, self.ran = 1000.0, set(failing), []
        self.runs = {}  # How a command ends, where that is neither a pass nor a plain failure.
        self.runs_without = {}  # How it ends without the work, where that is no plain failure.
        self.passes = set()  # Each is a tree and a command.
        self.listing = audit.own_listing
        self.journal, self.notices, self._numbers = [], [], count(1)

        fate, self.clock, self.repository = Fate(0), scripted.Clock(self), Repository()
        self.repository.refs[MAIN] = self.repository.commit({}, (), name="base")
        self.machine = scripted.Machine(fate, self)
        self.github = scripted.GitHub(fate, self.clock, self.repository)
        self._world = scripted.World(self, scripted.Instant(fate, None))

        founding = approval.first(approval_of(tasks, **keys))
        self.root = founding.found(self.now)
        self.commit(traversal.just(founding))
        self.do(lease.take, lease.successor(self.root, "home", "proof", "first"))
        if start:
            self.do(phases.start)

    def do(self, rule, *arguments, **options):
        """Commit the rule, then perform what is due until all that is left waits."""
        self.commit(lambda root: rule(root, *arguments, **options))
        self._run(self._perform_due)

    def commit(self, rule):
        events = []
        traversal.decide(self.root, rule, self.now, events)
        self.journal += [(self.now, event) for event in events]
        return events

    def refusal(self, rule, *arguments, **options):
        """The reason for a refusal, which must change nothing."""
        before = snapshots.encode(self.root)
        with pytest.raises(Refusal) as refused:
            self.do(rule, *arguments, **options)
        assert snapshots.encode(self.root) == before
        return refused.value.reason

    def replayed(self):
        root = None
        for at, event in self.journal:
            again = Event.kinds[event.kind].model_validate_json(event.model_dump_json())
            root = root or again.found(at)
            again.apply(root, at)
        return root

    def revise(self, *tasks, **keys):
        self.do(approval.revise, approval_of(tasks, **keys), "owner")

    def __getitem__(self, name):
        return self.root.tasks[name]

    def row(self, name):
        return rows.find(self.root, name)

    @property
    def phase(self):
        return str(self.root.phase)

    @property
    def reasons(self):
        return [request.reason for request in self.root.requests.values()]

    @property
    def request(self):
        [request] = self.root.requests.values()
        return request

    @property
    def running(self):
        return sorted({launch.task for launch in self.root.index.live.values()})

    def launch(self, name, axis=None):
        [launch] = [x for x in self.root.live_launches(self[name]) if x.axis == axis]
        return launch

    def result(self, launch, **fields):
        ids = launch.grant.acceptance_ids
        result = {
            "schema": SCHEMA,
            "task": launch.task,
            "contractDigest": launch.contract_digest,
            "outcome": "completed",
            "acceptance": [{"id": each, "status": "passed", "evidence": "Seen"} for each in ids],
        }
        if launch.grant.commit:
            result |= {"verdict": "approve", "reviewedCommit": launch.grant.commit}
        return json.dumps(result | fields).encode()

    def diff(self, name, paths=None):
        """Work on the tip that no launch made."""
        paths = self[name].writes[:1] if paths is None else paths
        work = Work(commit=self._edit(self.root.tip, paths), base=self.root.tip, ref="kept")
        return self._run(lambda context: examine(context.git, self[name], work))

    def someone_commits(self, ref=MAIN):
        refs = self.repository.refs
        refs[ref] = self._edit(refs[ref], [f"theirs-{next(self._numbers)}"])
        return refs[ref]

    def finish(self, name, axis=None, *, exit=None, silent=False, **fields):
        """The worker exits, with a result that says all is well but for `fields`."""
        launch = self.launch(name, axis)
        self.machine.seats[launch.id].result = None if silent else self.result(launch, **fields)
        ended = Exit.model_validate({"ending": "exited", "status": 0} | (exit or {}))
        self.machine.runs[launch.id, launch.run].end(ended)
        self._run(self._perform_due)

    def reviewed(self, name, standards=None, specification=None):
        self.finish(name, "standards", **standards or {})
        self.finish(name, "specification", **specification or {})

    def finish_all(self):
        while live := list(self.root.index.live.values()):
            self.finish(live[0].task, live[0].axis)

    def report(self, gate, conclusion):
        """The gate's watcher finds that a run on its commit has ended."""
        watch = self.root.gates[gate.id]
        where = {"path": WORKFLOW, "event": "pull_request", "commit": watch.commit, "url": ""}
        ending = {"status": "completed", "conclusion": conclusion}
        self.github.reported = WorkflowRun(id=next(self._numbers), workflow_id=1, **where, **ending)
        effect = gates.WatchGate(gate.id, watch.commit, watch.deadline, watch.seen)
        with suppress(scripted.Waits):
            self.do(self._run(self._outcome, effect))

    def saw(self, check, run):
        self.ran.append(check.command)
        if run.passed:
            self.passes.add((self.repository.tree(check.commit), check.command))

    def _edit(self, commit, paths):
        edits = dict.fromkeys(paths, f"edit {next(self._numbers)}\n")
        return self.repository.commit(self.repository.files(commit) | edits, [commit])

    def _run(self, call, *arguments):
        # A new context remembers no check, and the test may have changed how one ends.
        context = Context(self._world, self.root, "key")
        return _LOOP.run_until_complete(call(context, *arguments))

    async def _perform_due(self, context):
        waiting = set()
        while effect := next((e for e in traversal.due(self.root) if e not in waiting), None):
            try:
                if isinstance(effect, effects.TryBase | effects.VerifyAhead):
                    raise scripted.Waits  # They never end, and change no outcome.
                outcome = await self._outcome(context, effect)
            except scripted.Waits:
                waiting.add(effect)
            else:
                assert self.commit(outcome), f"{effect} changed nothing"

    async def _outcome(self, context, effect):
        self.machine.with_work = _compared(effect)
        try:
            return await PERFORMERS[type(effect)](context, effect)
        except Refusal as refusal:  # A test would take it for the refusal of its own rule.
            raise AssertionError(f"{effect} was refused") from refusal


def _compared(effect):
    match effect:
        case effects.CheckWork(commit=commit) | effects.FinalCheck(tip=commit):
            return commit
    return None
