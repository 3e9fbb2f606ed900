from collections import Counter

import anyio
import pytest

from agentflowd.core.launch import budget
from agentflowd.core.model.records import Contrast
from agentflowd.core.proof import checks, evidence, fails_without
from agentflowd.supervisor.writer import Writer
from tests.simulation import plans, story
from tests.simulation.agents import Agent
from tests.simulation.disk import MemoryDisk
from tests.simulation.fate import Violation
from tests.simulation.owner import Owner
from tests.simulation.story import simulate
from tests.simulation.world import Simulation


@pytest.mark.parametrize("first", range(0, 200, 50), ids="seeds {}".format)
@pytest.mark.sample("seeds 0")
def test_the_invariants_hold_through_faults_and_commands(first):
    happened = Counter()
    for seed in range(first, first + 50):
        try:
            happened += simulate(seed).fate.happened
        except Exception as error:
            error.add_note(f"See it with: python -m tests.simulation --seed {seed}")
            raise

    faults = ("crash", "torn-write", "lost-reply", "takeover", "replay", "clock-jump")
    assert [fault for fault in faults if not happened[fault]] == []


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.sample("0", "1")
def test_a_seed_always_gives_the_same_journal(seed):
    first, second = simulate(seed), simulate(seed)

    assert first.drive.folders == second.drive.folders


@pytest.mark.thorough
def test_a_crash_at_any_step_costs_no_launch_and_lands_each_task_once():
    async def two_tasks(simulation):
        owner, tasks = Owner(simulation), [plans.task("a"), plans.task("b", needs=["a"])]
        approval = plans.approval(simulation.base, tasks, {"verify": "verify"})
        await simulation.approve(approval, tracked=True)
        while await owner.start():
            await anyio.sleep(1)
        await story.finish(simulation, owner)

    steps = Simulation(0).run(two_tasks).fate.steps
    for step in range(1, steps):
        simulation = Simulation(0)
        simulation.fate.crash_at = step
        root = simulation.run(two_tasks).root

        assert (root.spent, root.requests_raised) == (2, 0), f"after a crash at step {step}"
        assert list(simulation.machine.runs) == [("L1", 1), ("L2", 1)]
        assert simulation.repository.count(simulation.base, root.tip) == 2


def land_without_checks(monkeypatch):
    monkeypatch.setattr(checks, "verifying", lambda root: [])


def believe_a_check_that_cannot_fail(monkeypatch):
    monkeypatch.setattr(fails_without, "of", lambda real, without: Contrast(finding="fails"))


def overlook_lost_tests(monkeypatch):
    monkeypatch.setattr(fails_without, "lost_tests", lambda on_base, trials: set())
    monkeypatch.setattr(Agent, "edit", skipping(Agent.edit))


def skipping(edit):
    """Chance alone seldom has a test skipped by work that is not reviewed anyway."""

    def edit_and_skip(agent):
        agent._fate.rates["test-skip"] = 1
        edit(agent)

    return edit_and_skip


def ignore_the_cap(monkeypatch):
    monkeypatch.setattr(budget, "limit_reached", lambda root, launches, now: None)


def complete_without_proof(monkeypatch):
    monkeypatch.setattr(evidence, "is_proven", lambda root, row: True)


def acknowledge_before_the_sync(monkeypatch):
    append = MemoryDisk.append

    def without_sync(disk, path, content):
        before = len(disk.read(path))
        append(disk, path, content)
        disk._drive.synced.setdefault(path, before)

    monkeypatch.setattr(MemoryDisk, "append", without_sync)


def answer_before_the_write(monkeypatch):
    async def at_once(writer):
        pass

    monkeypatch.setattr(Writer, "flushed", at_once)


@pytest.mark.parametrize(
    ("break_a_rule", "complaint"),
    [
        (land_without_checks, "work lands, and .* has not passed on it"),
        (believe_a_check_that_cannot_fail, "no check fails without it"),
        (overlook_lost_tests, "a test is lost"),
        (ignore_the_cap, "launches are spent, and the cap is"),
        (complete_without_proof, "complete, but"),
        (acknowledge_before_the_sync, "an acknowledged event is lost"),
        (answer_before_the_write, "answered before it is on disk"),
    ],
)
def test_the_simulation_notices_a_broken_rule(monkeypatch, break_a_rule, complaint):
    break_a_rule(monkeypatch)

    with pytest.raises(Violation, match=complaint):
        for seed in range(200):
            simulate(seed)
