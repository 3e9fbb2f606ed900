"""The invariants. The judge replays the journal for itself, and holds it against what happened."""

import json

from agentflowd.core.common import Refusal, digest, globs
from agentflowd.core.flow import phases
from agentflowd.core.model import Phase
from agentflowd.core.model.index import Index
from agentflowd.core.proof import rows
from agentflowd.store import snapshots
from agentflowd.store.ledger import replay
from tests.simulation import checks
from tests.simulation.git import MARKER

NONTERMINAL = (Phase.APPROVED, Phase.RUNNING, Phase.PAUSED, Phase.USER_ACTION_REQUIRED)


class Judge:
    def __init__(self, simulation):
        self._simulation, self._require = simulation, simulation.fate.require
        self.root = None  # The state that is known to be on disk.
        self.records, self._unconfirmed = [], []
        self._consumed, self._let_through, self._unwanted = set(), set(), set()
        self._landed, self._finished, self._owed_by_landing = [], {}, []
        self._most_workers, self._reviews, self._tips = 0, 0, set()
        self.accepted, self.removed = set(), set()  # By the owner: resolutions, and commits.

    def writing(self, commits):
        self._unconfirmed = list(commits)

    def written(self):
        self._confirm(len(self.records) + sum(map(len, self._unconfirmed)))

    def loaded(self, root, seq):
        self._require(seq >= len(self.records), "an acknowledged event is lost")
        self._confirm(seq)
        self._require(seq == len(self.records), "part of a commit is replayed")
        self.compare(root, "the state that a restart loads")

    def compare(self, root, what):
        if root or self.root:
            pairs = zip(_in_order(root), _in_order(self.root), strict=True)
            unlike = [ours[0] for ours, theirs in pairs if ours != theirs]
            self._require(not unlike, f"{what} differs from a replay of every event, in {unlike}")
            fresh = _summary(Index(root.tasks, root.launches))
            self._require(_summary(root.index) == fresh, f"{what} has a stale index")

    def worker_starts(self, job, contract):
        launch = self.root.launches.get(job.launch)
        intended = launch and launch.stage == "running" and launch.run == job.run
        self._require(intended, f"{job.launch} starts before that is on disk")
        workers = self._machine.workers()
        for other in workers:
            two_passes = contract.get("axis") != other.get("axis") and launch.axis
            reviews = two_passes and self.root.launches[other["launch"]].axis
            twice = other["task"] == contract["task"] and not reviews
            self._require(not twice, f"{launch.task} has two live workers")
            ending = self.root.launches[
                other["launch"]
            ].stopping  # Its work will not land as it is.
            meet = not ending and globs.may_overlap(contract["writes"], other["writes"])
            self._require(not meet, f"{job.launch} and {other['launch']} may write the same paths")
        self._require(len(workers) < self._most_workers, "more workers run than max_workers")

    def entry_written(self, entry):
        self._require(entry in self.root.outbox, "the graph is told what is not on disk")

    def ref_moves(self, ref, new, old):
        if ref == self.root.ref and old:
            self._staging_moves(new, old)
        elif ref == "refs/heads/main":
            self._target_moves(new, old)

    def at_rest(self):
        root = self.root
        if root.phase is Phase.USER_ACTION_REQUIRED:
            self._require(root.requests, "the root has halted, and asks nothing")
        if root.phase in (Phase.CANCELLED, *phases.FINISHED) and not root.requests:
            self._require(not self._machine.workers(), f"a worker is left at {root.phase}")

    def at_the_end(self):
        self._require(not self._machine.workers(), "a worker is left running")
        self._machine.retain(())
        self._require(not self.root.outbox, "the graph never gets some entry")
        told = {notice.key for notice in self._simulation.notices}
        self._require(len(told) >= self.root.requests_raised + 1, "a notice is never sent")
        staged = [commit for commit in self._landed if self._is_staged(commit)]
        self._require(staged == list(self._finished), "work is on the branch, and not done")

    @property
    def _machine(self):
        return self._simulation.machine

    @property
    def _git(self):
        return self._simulation.repository

    def _confirm(self, seq):
        commits, self._unconfirmed = self._unconfirmed, []
        for commit in commits:
            if commit[-1].seq > seq:
                break
            for record in commit:
                self._require(record.seq == len(self.records) + 1, "a sequence number is skipped")
                self.records.append(record)
                if before := getattr(self, "_on_" + record.event.kind.replace("-", "_"), None):
                    before(record.event)
                self.root = replay(self.root, record)
            self._after_commit()

    def _after_commit(self):
        root = self.root
        self._tips.add(root.tip)
        self._most_workers = max(self._most_workers, root.policy.max_workers)
        begun = [launch for launch in root.launches.values() if launch.outcome != "unstarted"]
        spent = sum(not launch.on_allowance for launch in begun)
        # The owner may lower the cap, and the allowance with it, below what reviews have spent.
        reviews, before = len(begun) - spent, self._reviews
        allowed, self._reviews = reviews <= max(root.review_allowance, before), reviews
        self._require(allowed, "more reviews are spent than allowed")
        self._require(spent <= root.cap, f"{spent} launches are spent, and the cap is {root.cap}")
        if root.phase in phases.FINISHED:
            self._require_proof()
        for rule in (phases.pause, phases.cancel) if root.phase in NONTERMINAL else ():
            try:
                next(rule(root), None)  # A rule that refuses does so before its first event.
            except Refusal:
                self._require(False, f"{rule.__name__} is refused at {root.phase}")

    def _on_claim_intended(self, event):
        root, task = self.root, self.root.tasks[event.task]
        approved = not task.planned or task.spec in root.approval.plan.tasks
        self._require(approved, f"{task.id} is claimed, but is not in the approved plan")
        tries_left = root.failures.get(task.approach, 0) < root.policy.limits.same_approach_failures
        self._require(tries_left, f"{task.id} is claimed past the limit of its approach")
        for need in task.spec.needs:
            stage = root.tasks[need].stage
            met = stage.name == "done" or (
                stage.name == "dropped" and stage.disposition != "rejected"
            )
            self._require(met, f"{task.id} is claimed before {need} is done")

    def _on_task_dropped(self, event):
        if event.disposition in ("rejected", "removed"):
            self._unwanted |= {c for c, task in self._finished.items() if task == event.task}

    def _on_launch_reserved(self, event):
        self._require(self.root.phase is Phase.RUNNING, f"a launch begins at {self.root.phase}")

    def _on_launch_ended(self, event):
        launch = self.root.launches[event.launch]
        self._require(launch.stage != "ended", f"{launch.id} ends twice")
        if event.outcome == "unstarted":
            runs = (run for key, run in self._machine.runs.items() if key[0] == launch.id)
            worked = any(run.exit.ending == "exited" and not run.exit.trouble for run in runs)
            self._require(not worked, f"{launch.id} ran, and is not counted")
        if event.result_digest:
            self._require(event.result_digest not in self._consumed, "a result is consumed twice")
            self._consumed.add(event.result_digest)
            own = launch.contract_digest.encode()
            answers = (digest(content) for _, content in self._machine.results if own in content)
            self._require(event.result_digest in answers, "a result for another contract counts")
            current = launch.continuity == self.root.continuity
            self._require(current, "a result from before a takeover counts")

    def _on_answered(self, event):
        request = self.root.requests[event.id]
        if event.text == "approve" and request.reason in (
            "findings-not-reproduced",
            "tests-changed",
        ):
            self._let_through.add(self.root.tasks[request.task].work.commit)

    def _on_task_finished(self, event):
        if event.commit and not self.root.tasks[event.task].other_parents:
            self._require(event.commit in self._landed, f"{event.task} is done, but never landed")
            self._require(event.commit not in self._finished, f"{event.task} is closed twice")
            self._finished[event.commit] = event.task

    def _on_gate_passed(self, event):
        passed = self._simulation.github.passed(self.root.gates[event.task].commit)
        self._require(passed, f"the gate {event.task} passes, and CI has not")

    def _on_halted(self, event):
        root = self.root
        idle = not any(request.topic for request in root.requests.values()) and not root.index.live
        ready = root.index.ready_for_agents(1) or root.index.next_for_daemon()
        self._require(not (idle and ready and not root.flaws), "the root halts with a task ready")
        for request in root.requests.values():
            self._require("Nothing can move" not in request.message, "the root halts for no reason")
        if "launch-cap" in root.topics:
            self._require(root.spent + 2 > root.cap, "the root asks for launches that it has")

    def _require_proof(self):
        root, files, tree = self.root, self._git.files(self.root.tip), self._git.tree(self.root.tip)
        tips = (root.tip, root.landing.head) if root.landing else (root.tip,)
        staged = self._git.refs.get(root.ref) in tips or self._simulation.branch_meddled
        self._require(staged, "GOAL_COMPLETE names a commit that is not the staging tip")
        owed = [(None, row) for row in (*root.approval.plan.acceptance, *root.added_rows)]
        for task in root.tasks.values():
            self._require(
                task.stage.name in ("closing", "done", "dropped"),
                f"complete, but {task.id} is open",
            )
            kept = all(map(self._is_staged, task.landed))
            self._require(kept, f"complete, but the work of {task.id} is gone")
            if task.stage.name == "done":
                owed += [(task.id, row) for row in task.spec.acceptance]
                worked = (
                    task.launches or task.native or task.chore or not root.index.has_worker(task)
                )
                self._require(worked, f"complete, but nobody did {task.id}")
            elif task.chore and task.chore.kind == "revert":
                self._require(False, f"complete, but {task.id} never took rejected work out")
        reverted = {task.chore.source for task in root.tasks.values() if task.chore}
        self._require(self._unwanted <= reverted, "complete, but rejected work is still there")
        for task, row in owed:
            if (key := rows.key(task, row.id)) in root.waivers or (row.check and not row.final):
                continue
            if row.check:
                ran = checks.holds(row.check, files) and (tree, row.check) in self._machine.passes
                self._require(ran, f"complete, but {key} has not passed on the final commit")
            else:
                seen = root.evidence.get(key, {})
                seen = list(seen.values())[-1:] if task else [seen.get(root.tip)]
                self._require(any(e and e.passed for e in seen), f"complete, but {key} is unproven")

    def _is_staged(self, commit):
        return self._git.contains(self.root.tip, self.root.as_staged(commit))

    def _target_moves(self, new, old):
        root, git = self.root, self._git
        self._require(git.contains(new, old), "the owner's branch loses a commit")
        gained = [git.commits[name] for name in git.commits[new].history - git.commits[old].history]
        self._require(all(len(each.parents) == 1 for each in gained), "a merge commit lands")
        own = ("Agentflow-Root: ", f"On {root.ref}")
        foreign = [each for each in gained if not any(sign in each.message for sign in own)]
        self._require(not foreign, "the owner's branch gets a commit that is not the root's")
        staged = any(git.tree(new) == git.tree(tip) for tip in self._tips)
        checked = staged or (git.tree(new), root.policy.verify) in self._machine.passes
        self._require(checked or not root.policy.verify, "an unchecked tree lands")
        for task in root.tasks.values():
            if task.chore and task.launches and task.landed and git.contains(new, task.landed[0]):
                seen = task.kept.commit in self.accepted or git.contains(old, task.landed[0])
                self._require(seen, f"the resolution {task.id} lands unseen")

    def _staging_moves(self, new, old):
        root, git, passes = self.root, self._git, self._machine.passes
        intended = root.landing and root.landing.head == new
        self._require(intended, "the staging branch moves before that is on disk")
        if replay := root.landing.replay:
            self._require(old in git.refs.values(), "the replaced commits are on no ref")
            self._require(git.contains(new, replay.onto), "a replay leaves the target behind")
            back = self.removed & (git.commits[new].history - git.commits[replay.onto].history)
            self._require(not back, "a replay keeps a commit that the owner removed")
        else:
            self._require(git.contains(new, old), "the staging branch loses a commit")
        markers = any(MARKER in text for text in git.files(new).values())
        self._require(not markers, "a conflict marker lands")
        for name, commit in root.landing.commits.items():
            task = root.tasks[name]
            self._require(task.stage.name == "queued", f"{name} lands, but is {task.stage.name}")
            if commit and not replay:
                self._landed.append(commit)
                self._task_lands(task, git.changes(git.commits[commit].parents[0], commit))
        verify, tasks = self._owed_by_landing[0], [root.tasks[t] for t in root.landing.commits]
        if verify and (git.tree(old), verify) not in self._machine.uncounted:
            lost = checks.tests_in(git.files(old)) - checks.tests_in(git.files(new))
            looked_at = any(task.chore or self._is_reviewed(task) for task in tasks)
            self._require(not lost or looked_at, "a test is lost, and nobody has looked")
        for command in filter(None, self._owed_by_landing):
            passed = (git.tree(new), command) in passes
            self._require(passed, f"work lands, and `{command}` has not passed on it")

    def _on_landing_intended(self, event):
        # A policy that the owner approves while the branch moves cannot apply to that move.
        tasks = (self.root.tasks[name] for name in event.landing.commits)
        placed = ((task.id, row) for task in tasks for row in task.spec.acceptance)
        own = (row.check for task, row in placed if rows.key(task, row.id) not in self.root.waivers)
        self._owed_by_landing = [self.root.policy.verify, *own]

    def _task_lands(self, task, changes):
        paths = [change.path for change in changes]
        if task.chore:
            return
        within = all(globs.covers((*task.writes, *self.root.policy.shared), p) for p in paths)
        self._require(within, f"{task.id} lands a change outside its writes")
        self._require(".agentflow/policy.toml" not in paths, f"{task.id} rewrites the policy")
        unchecked = any(not row.check and not row.lane for row in task.spec.acceptance)
        if task.spec.review or unchecked:
            reviewed = self._is_reviewed(task, "standards") and self._is_reviewed(task)
            self._require(reviewed, f"{task.id} lands without its review")
        if not self._is_reviewed(task):
            self._require("**" not in task.writes, f"{task.id} lands, and nobody named its files")
            self._require(self._could_fail(task), f"{task.id} lands, and no check fails without it")

    def _is_reviewed(self, task, axis="specification"):
        commit = task.work.commit
        return (commit, axis) in self._machine.approvals or commit in self._let_through

    def _could_fail(self, task):
        work = self._git.files(task.work.commit)
        tests = {path: text for path, text in work.items() if path.startswith("tests/")}
        without = self._git.files(task.work.base) | tests
        return any((without, row.check) in self._machine.failures for row in task.spec.acceptance)


def _in_order(root):
    return json.loads(snapshots.encode(root), object_pairs_hook=list)


def _summary(index):
    ready = [task.id for task in index.ready_for_agents(100)]
    return ready, index.open, +index.counts, index.unmet, set(index.active), set(index.live)
