"""Whatever the owner and the workers do, in any order, "done" is true and there is a way out."""

import json
import random
from contextlib import suppress

import pytest

from agentflowd.core.chat import native_lane
from agentflowd.core.common import Refusal
from agentflowd.core.flow import phases
from agentflowd.core.launch import budget
from agentflowd.core.model import Decision
from agentflowd.core.model.stages import is_closed
from agentflowd.core.owner import answers, cancel_skip_reject
from agentflowd.core.proof import evidence, rows
from agentflowd.core.staging import syncs_and_reverts
from tests.simulation.by_hand import OWNER, row, task

SEEN = {"lane": "manual-ui", "scope": "component", "note": "Seen"}
ANSWERS = (
    *[{}] * 6,
    {"silent": True},
    {"outcome": "blocked", "question": "Which?"},
    {"task": "other"},
    {"verdict": "changes-requested", "findings": ["Mend it"]},
    {"verdict": "changes-requested"},
)


def some_plan(dice):
    kept = [name for name in "abcde" if name == "a" or dice.random() < 0.8]
    tasks = []
    for name in kept:
        kind = dice.choice(
            [
                *[{}] * 4,
                {"review": True},
                {"prompt": "Otherwise"},
                {"approach": "shared"},
                {"class": "review", "acceptance": []},
                {"class": "external_wait"},
                {"acceptance": [row(check=f"other {name}"), row("A2", lane="manual-ui")]},
            ]
        )
        needs = [need for need in kept if need < name and dice.random() < 0.3]
        grouped = {"parent": "g"} if name in "ab" else {}
        needs += ["g"] * (name == "e")
        tasks.append(task(name, needs=needs, **kind | grouped))
    return [{"id": "g"}, *tasks]


def natively(run, chosen):
    run.do(native_lane.claim, chosen, None, "token")
    run.do(native_lane.approve, chosen, "codex", run.root.tip, OWNER)


def accept(run, chosen):
    terms = native_lane.active_claim(run.root, chosen).terms
    result = native_lane.template(run.root, chosen, terms) | {"head": "f" * 40}
    result["acceptance"] = [
        r | {"status": "passed", "evidence": "Seen"} for r in result["acceptance"]
    ]
    run.do(
        native_lane.accept,
        chosen,
        *native_lane.read(json.dumps(result).encode()),
        run.diff(chosen.id),
    )


def step(run, dice):
    root, chosen, coin = run.root, dice.choice(list(run.root.tasks.values())), dice.random() < 0.5
    live, asked = list(root.index.live.values()), list(root.requests.values())
    placed = dice.choice(list(rows.required(root)))
    moves = [
        lambda: run.do(cancel_skip_reject.skip, chosen, OWNER, with_dependants=coin),
        lambda: run.do(
            cancel_skip_reject.reject, chosen, OWNER, redo=coin, with_dependants=dice.random() < 0.3
        ),
        lambda: run.do(cancel_skip_reject.cancel_task, chosen),
        lambda: run.do(syncs_and_reverts.sync, "main", run.someone_commits()),
        lambda: run.do(answers.retry, chosen, "Note" * coin, (), "owner"),
        lambda: run.do(evidence.attest, placed, root.tip, passed=coin, **SEEN),
        lambda: run.do(dice.choice([phases.pause, phases.cancel, answers.recheck])),
        lambda: run.revise(*some_plan(dice), acceptance=[row("G1", "suite")], verify="verify"),
        lambda: run.failing.symmetric_difference_update({f"check {chosen.id}"}),
        lambda: natively(run, chosen),
        lambda: accept(run, chosen),
        *[lambda: run.do(phases.start)] * 3,
        *[lambda: run.do(answers.answer, dice.choice(asked), "approve", "o")] * bool(asked),
        *[lambda: finish_one(run, dice.choice(live), dice.choice(ANSWERS))] * 12 * bool(live),
    ]
    with suppress(Refusal):
        dice.choice(moves)()


def finish_one(run, launch, answer):
    if launch.stage == "running":
        run.finish(launch.task, launch.axis, **answer)


def take_the_way_out(run):
    """Answer each request as it suggests, without skipping or waiving what can be proven."""
    root, request = run.root, next(iter(run.root.requests.values()))
    chosen = root.tasks.get(request.task)
    match request.reason:
        case "launch-cap":
            run.do(budget.revise, budget.enough(root), Decision(by="owner", reason="More"))
        case "evidence-needed" if (placed := run.row(request.topic[4:])).means == "outside":
            run.do(evidence.attest, placed, root.tip, passed=True, **SEEN)
        case "evidence-needed":
            assert chosen.decision, "only a dropped task's row can lack the review that it needs"
            run.do(evidence.waive, placed, OWNER)
        case "stuck":
            run.do(cancel_skip_reject.skip, chosen, OWNER)
        case _:
            run.do(answers.answer, request, "approve", "owner")


def check_completion_is_true(run):
    root = run.root
    assert all(is_closed(each.stage) for each in root.tasks.values())
    assert not (root.index.live or root.requests)
    for each in root.tasks.values():
        assert not (
            each.landed and getattr(each.stage, "disposition", "") in ("rejected", "removed")
        )
        assert not (each.chore and each.chore.kind == "revert" and each.result != "passed")
    for placed in rows.required(root):
        if placed.means == "check" and placed.key not in root.waivers:
            assert (run.repository.tree(root.tip), placed.command) in run.passes


@pytest.mark.parametrize("seeds", [range(n, n + 10) for n in range(0, 60, 10)], ids=str)
def test_completion_is_true_and_always_within_reach(drive, seeds):
    for dice in map(random.Random, seeds):
        run = drive(*some_plan(dice), acceptance=[row("G1", "suite")], verify="verify")
        for _ in range(40):
            step(run, dice)
            if run.phase == "GOAL_COMPLETE":
                check_completion_is_true(run)

        run.failing.clear()
        for _ in range(60):
            run.do(phases.start)
            for each in list(run.root.index.active.values()):
                if each.stage.name == "native":
                    accept(run, each)
            run.finish_all()
            if run.phase == "USER_ACTION_REQUIRED":
                take_the_way_out(run)

        assert run.phase == "GOAL_COMPLETE", run.root.requests
        check_completion_is_true(run)
