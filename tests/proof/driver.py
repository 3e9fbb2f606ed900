"""Drives the pure core with no I/O. Workers wait until the test answers for them; every other
effect is performed at once, and a check passes unless its command is in `failing`."""

import json
from itertools import count

import pytest

from agentflowd.core import (
    approval,
    audit,
    checks,
    chores,
    completion,
    effects,
    intake,
    landing,
    lease,
    lifecycle,
    outages,
    preflight,
    review,
    rows,
    traversal,
)
from agentflowd.core.base import Refusal
from agentflowd.core.events import Event
from agentflowd.core.events.hosts import HostsSought
from agentflowd.core.events.root import BranchOpened, Notified, Recorded
from agentflowd.core.events.tasks import ClaimConfirmed
from agentflowd.core.facts import Change, CommandRun, Delivery, Exit
from agentflowd.core.plan import Plan
from agentflowd.core.policy import Policy
from agentflowd.core.records import Approval, Decision, Landing, Work
from agentflowd.core.results import SCHEMA
from agentflowd.core.trials import Trial
from agentflowd.store import snapshots

OWNER = Decision(by="owner", reference="call-7", reason="Agreed")
ROUTE = {"provider": "claude", "model": "claude-sonnet-5", "effort": "medium"}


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


class Driver:
    def __init__(self, *tasks, start=True, failing=(), **keys):
        self.now, self.failing, self.ran = 1000.0, set(failing), []
        self.runs = {}  # How a command ends, where that is neither a pass nor a plain failure.
        self.runs_without = {}  # How it ends without the work, where that is no plain failure.
        self.lost = set()  # The tests that a task's checks no longer run.
        self.final_passes = set()  # Each is a commit and a command.
        self.listing = audit.own_listing
        self.journal, self._numbers = [], count(1)
        founding = approval.first(approval_of(tasks, **keys))
        self.root = founding.found(self.now)
        self.commit(traversal.just(founding))
        self.do(lease.take, lease.successor(self.root, "home", "proof", "first"))
        if start:
            self.do(lifecycle.start)

    def do(self, rule, *arguments, **options):
        self.commit(lambda root: rule(root, *arguments, **options))
        while effect := next((e for e in traversal.due(self.root) if self._acts_on(e)), None):
            assert self.commit(self._performer(effect)), f"{effect} changed nothing"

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

    def diff(self, name, base=None, paths=None):
        paths = self[name].writes[:1] if paths is None else paths
        work = Work(commit=self._commit(), base=base or self.root.tip, ref="kept", paths=paths)
        return intake.Diff(work=work, changes=[Change(path=path, kind="added") for path in paths])

    def finish(self, name, axis=None, *, exit=None, silent=False, **fields):
        """The worker exits, with a result that says all is well but for `fields`."""
        launch = self.launch(name, axis)
        self._end(launch, exit or {}, None if silent else self.result(launch, **fields))
        self.do(lambda root: ())

    def reviewed(self, name, standards=None, specification=None):
        self.finish(name, "standards", **standards or {})
        self.finish(name, "specification", **specification or {})

    def finish_all(self):
        while live := list(self.root.index.live.values()):
            self.finish(live[0].task, live[0].axis)

    def _end(self, launch, exit, result):
        ended = Exit.model_validate({"ending": "exited", "status": 0} | exit)
        self.commit(lambda root: outages.launch_exited(root, launch, ended, self.now))
        if launch.stage == "exited":
            diff = None if launch.axis else self.diff(launch.task, launch.grant.base)
            delivery = Delivery(commit="kept", result=result)
            self.commit(lambda root: intake.consume(root, launch, delivery, diff))

    def _commit(self):
        return f"{next(self._numbers):040x}"

    def _run(self, command):
        self.ran.append(command)
        return self.runs.get(command) or CommandRun(status=int(command in self.failing))

    def _trial(self, command):
        trial = Trial(command)
        while not trial.settled:
            trial = trial.then(self._run(command))
        return trial

    def _without(self, trials):
        def run(command):
            return self.runs_without.get(command) or CommandRun(status=1)

        return {each.command: Trial(each.command, (run(each.command),) * 2) for each in trials}

    def _acts_on(self, effect):
        waits = isinstance(effect, effects.Wake | effects.AwaitLogin)
        return not (waits or (isinstance(effect, effects.Run) and not effect.stopping))

    def _performer(self, effect):
        root, just = self.root, traversal.just
        task = root.tasks.get(getattr(effect, "task", None))
        match effect:
            case effects.OpenBranch():
                return just(BranchOpened())
            case effects.Preflight():
                return lambda root: preflight.root_preflighted(root, [])
            case effects.SeekHosts():
                return just(HostsSought())
            case effects.Baseline():
                return lambda root: checks.baseline_checked(root, self._trial(root.policy.verify))
            case effects.Claim():
                return just(ClaimConfirmed(task=task.id))
            case effects.Prepare():
                launch = root.launches[effect.launch]
                start = root.tasks[launch.task].kept.commit if launch.axis else root.tip
                seen = preflight.Surroundings(base=root.tip, start=start, session=launch.id)
                return lambda root: preflight.authorise(root, launch, seen)
            case effects.Run():
                stopped = Exit(ending="stopped")
                launch = root.launches[effect.launch]
                return lambda root: outages.launch_exited(root, launch, stopped, self.now)
            case effects.Collect():
                launch = root.launches[effect.launch]
                diff = None if launch.axis else self.diff(launch.task, launch.grant.base)
                return lambda root: intake.consume(root, launch, Delivery(commit="kept"), diff)
            case effects.Draft():
                return lambda root: chores.drafted(root, task, self.diff(task.id).work, ())
            case effects.CheckWork():
                trials = [self._trial(each.command) for each in rows.task_checks(root, task)]
                without = self._without(trials)
                return lambda root: checks.task_checked(root, task, trials, without, self.lost)
            case effects.WeighReview():
                runs = {command: self._run(command) for command in review.reproductions(task)}
                return lambda root: review.conclude(root, task, runs)
            case effects.Integrate():
                return self._integrated([root.tasks[name] for name in effect.tasks])
            case effects.Advance():
                return lambda root: landing.advanced(root, effect.head, landed=True)
            case effects.FinalCheck():
                waiting = completion.awaiting_final_run(root)
                trials = {each.key: self._trial(each.command) for each in waiting}
                passed = (trial.command for trial in trials.values() if trial.passed)
                self.final_passes |= {(effect.tip, command) for command in passed}
                without = self._without(trials.values())
                return lambda root: completion.final_checked(root, trials, without)
            case effects.Record():
                return just(Recorded(key=effect.entry.key))
            case effects.Survey():
                return lambda root: audit.surveyed(root, self.listing(root))
            case effects.Notify():
                return just(Notified(key=effect.notice.key))
        raise AssertionError(f"the driver cannot perform {effect}")

    def _integrated(self, tasks):
        commits = {each.id: self._commit() if each.kept.paths else None for each in tasks}
        head = [self.root.tip, *filter(None, commits.values())][-1]
        orders = landing.orders(self.root, tasks, changed=head != self.root.tip)
        trials = [self._trial(order.command) for order in orders]
        candidate = Landing(head=head, commits=commits)
        return lambda root: landing.integrated(root, candidate, trials, (), only_merged=False)
