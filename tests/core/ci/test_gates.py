"""Whatever CI says and the owner does, in any order, a gate's pass is true and within reach."""

import random
from contextlib import suppress

import pytest

from agentflowd.core import traversal
from agentflowd.core.ci import gate_repair, gates
from agentflowd.core.common import Refusal
from agentflowd.core.flow import phases
from agentflowd.core.launch import budget
from agentflowd.core.model.stages import is_closed
from agentflowd.core.owner import answers, cancel_skip_reject
from agentflowd.core.proof import evidence
from agentflowd.core.staging import syncs_and_reverts
from agentflowd.store import snapshots
from tests.simulation.by_hand import OWNER, ByHand, row, task

POLICY = {"permissions": {"push": True, "hosted_tests": True}}


def some_plan(dice):
    def gate(name, needs):
        ci = {"workflows": ["ci.yml"], "triage": dice.choice([None, {"writes": ["fix.txt"]}])}
        own = [row("H1", lane="hosted-runtime")] * dice.randrange(2)
        return {"id": name, "needs": needs, "ci": ci, "acceptance": own}

    first = task("a", prompt=dice.choice(["Make a", "Make a", "Otherwise"]))
    second = task("b", needs=dice.choice([[], ["a"], ["early"]]))
    return first, second, gate("early", ["a"]), gate("late", dice.choice([["b"], ["a", "b"]]))


def step(run, dice, keys):
    chosen, other = dice.choices(list(run.root.tasks.values()), k=2)
    live = [(launch.task, launch.axis) for launch in run.root.index.live.values()]
    pushed = [gate for gate, watch in gates.watched(run.root) if watch.pushed]
    verdict = dice.choice(["success", "failure", "failure", "cancelled"])
    moves = [
        lambda: run.do(cancel_skip_reject.skip, chosen, OWNER),
        lambda: run.do(cancel_skip_reject.reject, chosen, OWNER, redo=dice.random() < 0.8),
        lambda: run.do(cancel_skip_reject.cancel_task, chosen),
        lambda: run.do(syncs_and_reverts.sync, "main", run.someone_commits()),
        lambda: run.do(gate_repair.supersede, chosen, other, OWNER),
        lambda: run.do(dice.choice([phases.pause, phases.cancel, answers.recheck])),
        lambda: run.revise(*some_plan(dice), **keys),
        *[lambda: run.do(answers.retry, chosen, "", (), "owner")] * 3,
        *[lambda: run.do(phases.start)] * 3,
        *[lambda: run.finish(*dice.choice(live))] * 6 * bool(live),
        *[lambda: run.report(dice.choice(pushed), verdict)] * 6 * bool(pushed),
    ]
    with suppress(Refusal):
        dice.choice(moves)()


def take_the_way_out(run):
    request = next(iter(run.root.requests.values()))
    chosen = run.root.tasks.get(request.task)
    if request.reason == "launch-cap":
        run.do(budget.revise, budget.enough(run.root), OWNER)
    elif request.reason == "evidence-needed":
        run.do(evidence.waive, run.row(request.topic[4:]), OWNER)
    elif request.reason in ("stuck", "ci-supersede"):
        run.do(cancel_skip_reject.skip, chosen, OWNER)
    else:
        assert chosen, request
        run.do(answers.retry, chosen, "Go on", (), "owner")


def check_completion_is_true(run):
    root, age = run.root, list(run.repository.commits).index
    assert all(is_closed(each.stage) for each in root.tasks.values())
    for name in ("early", "late"):
        if run[name].stage.name == "done":
            landed = [c for need in root.index.needs[name] for c in run[need].landed]
            assert all(age(commit) <= age(root.gates[name].receipt.commit) for commit in landed)
    if "G1" not in root.waivers:
        assert any(watch.receipt and watch.commit == root.tip for watch in root.gates.values())


@pytest.mark.parametrize("seeds", [range(n, n + 10) for n in range(0, 60, 10)], ids=str)
def test_a_pass_is_true_and_always_within_reach(seeds):
    keys = {"acceptance": [row("G1", lane="hosted-runtime")], "policy": POLICY}
    for seed in seeds:
        dice = random.Random(seed)
        run = ByHand(*some_plan(dice), **keys)
        for _ in range(40):
            step(run, dice, keys)
            if run.phase == "GOAL_COMPLETE":
                check_completion_is_true(run)

        for _ in range(60):
            run.do(phases.start)
            run.finish_all()
            if run.phase == "USER_ACTION_REQUIRED":
                take_the_way_out(run)
            elif waiting := [e for e in traversal.due(run.root) if type(e) is gates.WatchGate]:
                run.report(run[waiting[0].task], "success")

        assert run.phase == "GOAL_COMPLETE", (seed, run.root.requests)
        check_completion_is_true(run)
        assert snapshots.encode(run.replayed()) == snapshots.encode(run.root)
