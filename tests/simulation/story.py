"""What a seed goes through: a storm of faults and commands, then calm, in which it must finish."""

import asyncio

import anyio

from agentflowd.core import traversal
from agentflowd.core.flow import phases
from tests.simulation import plans
from tests.simulation.clock import DAY, HOUR, MINUTE
from tests.simulation.graph import ROOT
from tests.simulation.owner import Owner
from tests.simulation.world import FOLDER, Simulation

# The highest chance of each fault, at each opportunity for it.
FAULTS = {
    "crash": 0.012,
    "power-cut": 0.5,
    "torn-write": 0.04,
    **dict.fromkeys(("failed-sync", "lost-lock"), 0.02),
    **dict.fromkeys(("lost-request", "lost-reply", "late-reply"), 0.1),
    **dict.fromkeys(("stolen-claim", "refused-entry", "partial-listing"), 0.1),
    **dict.fromkeys(("no-worktree", "unsaveable", "missing-agent", "not-started"), 0.08),
    **dict.fromkeys(("missing-program", "check-timeout", "failed-setup"), 0.08),
    **dict.fromkeys(("flaky-check", "refused-push", "cancelled", "stale-runs"), 0.2),
    **dict.fromkeys(("limit-for-five-hours", "limit-for-days", "limit-without-reset"), 0.06),
    **dict.fromkeys(("outage", "expired-login", "unknown-model", "wrong-model"), 0.1),
    **dict.fromkeys(("timed-out", "silent", "lost"), 0.08),
    **dict.fromkeys(("no-result", "garbage", "gives-up", "question", "stale-verdict"), 0.1),
    **dict.fromkeys(("no-edit", "wrong", "broken", "trespass", "test-edit", "replay"), 0.25),
    "test-skip": 1,
    **dict.fromkeys(
        ("clash", "common-edit", "lock-edit", "marker-left", "objection", "failure"), 0.8
    ),
}
CHANGES_OF_COURSE = (
    "revise",
    "revise",
    "reject",
    "skip",
    "retry",
    "cancel-task",
    "sync",
    "target-moves",
    "target-rewinds",
)
MOST_ANSWERS = 120


def simulate(seed):
    return Simulation(seed).run(storm_then_calm)


async def storm_then_calm(simulation):
    fate, owner = simulation.fate, Owner(simulation)
    approval = plans.random_approval(fate, simulation.base)
    fate.stir(FAULTS)
    await simulation.approve(approval, tracked=fate.random() < 0.5)
    await owner.start()
    await storm(simulation, owner)
    calm(simulation)
    await finish(simulation, owner)


async def storm(simulation, owner):
    fate, mishaps = simulation.fate, Mishaps(simulation).all()
    # A few kinds, many times over, meet one another more often than all kinds once.
    kinds = fate.sample([*owner.whims(), *mishaps, *CHANGES_OF_COURSE * 3], fate.randint(2, 12))
    async with anyio.create_task_group() as commands:
        for _ in range(fate.randint(0, 24)):
            await _some_moment(simulation)
            if (
                simulation.supervisor.at_rest
                and not _is_finished(simulation)
                and fate.random() < 0.6
            ):
                commands.start_soon(owner.help)
                continue
            # Some come together, as from two terminals.
            for kind in fate.choices(kinds, k=fate.choice((1, 1, 1, 2))):
                fate.happened[kind] += 1
                commands.start_soon((owner.whims() | mishaps)[kind])
        await _some_moment(simulation)
        calm(simulation)
        commands.cancel_scope.deadline = anyio.current_time() + 10 * DAY
    fate.require(not commands.cancel_scope.cancelled_caught, "a command never returns")


def calm(simulation):
    """No new fault, and the owner has mended what only a person can."""
    simulation.fate.rates, simulation.drive.full = {}, False
    simulation.repository.locked.clear()
    simulation.machine.troubles.clear()
    if simulation.tracker:
        simulation.tracker.meddled.clear()


async def finish(simulation, owner):
    fate, judge = simulation.fate, simulation.judge
    for _ in range(MOST_ANSWERS):
        await owner.end_native_claims()
        await rest(simulation)
        if _is_finished(simulation):
            break
        command, refusal = await owner.help()
        fate.require(not refusal, f"`{command}` is offered, and refused: {refusal}")
    fate.require(_is_finished(simulation), "no answer leads to the goal")
    await owner.look()
    await anyio.sleep(HOUR)
    judge.at_the_end()
    await owner.land(agree=True)
    await rest(simulation)
    await anyio.sleep(HOUR)
    judge.compare(simulation.supervisor.root, "the daemon's state")
    judge.loaded(*await simulation.replay_without_snapshot())


async def rest(simulation):
    """With the faults over, the root finishes or asks."""

    async def wait(supervisor):
        while True:
            await supervisor.until(lambda: supervisor.at_rest and not supervisor.faults)
            await supervisor.flushed()
            if supervisor.at_rest and (
                supervisor.problem or supervisor.writer.durable == supervisor.writer.seq
            ):
                return

    with anyio.move_on_after(10 * DAY) as patience:
        while await simulation.call(wait):
            pass
    if patience.cancelled_caught:
        due = [str(effect) for effect in traversal.due(simulation.root)]
        simulation.fate.require(False, f"the root neither finishes nor asks; due: {due}")
    if not simulation.supervisor.problem:
        simulation.judge.at_rest()


class Mishaps:
    """What befalls the machine, the repository and the tracker from outside."""

    def __init__(self, simulation):
        self._simulation, self._fate = simulation, simulation.fate

    def all(self):
        names = (name for name in vars(Mishaps) if not name.startswith("_") and name != "all")
        return {name.replace("_", "-"): getattr(self, name) for name in names}

    async def kill(self):
        self._simulation.life.die()

    async def restart(self):
        await self._simulation.restart_cleanly()

    async def reboot(self):
        self._simulation.reboot()

    async def clock_jump(self):
        self._simulation.clock.jump(self._fate.choice((8 * HOUR, 40, -40, -HOUR)))

    async def full_disk(self):
        self._simulation.drive.full = True
        await anyio.sleep(self._fate.around(30))
        self._simulation.drive.full = False

    async def lost_proof(self):
        self._simulation.proof_lost = True
        self._simulation.drive.folders[FOLDER].pop("resume.key", None)
        self._simulation.life.die()

    async def target_moves(self):
        task = self._fate.choice(list(self._simulation.root.tasks))
        path = self._fate.choice(("owner", "common/notes", plans.LOCK_FILE, plans.file_of(task)))
        self._commit_on("refs/heads/main", path)

    async def target_rewinds(self):
        """The owner takes back their last commit."""
        repository = self._simulation.repository
        head = repository.refs["refs/heads/main"]
        if repository.commits[head].message == "On refs/heads/main":
            repository.refs["refs/heads/main"] = repository.commits[head].parents[0]
            self._simulation.judge.removed.add(head)

    async def staging_moves(self):
        self._simulation.branch_meddled = True
        self._commit_on(self._simulation.root.ref, self._fate.choice(("stranger", "common/notes")))

    async def staging_deleted(self):
        self._simulation.branch_meddled = True
        self._simulation.repository.refs.pop(self._simulation.root.ref, None)

    async def stale_ref_lock(self):
        self._simulation.repository.locked.add(self._simulation.root.ref)
        await anyio.sleep(self._fate.around(30))
        self._simulation.repository.locked.clear()

    async def tracker_down(self):
        if tracker := self._simulation.tracker:
            tracker.down_until = asyncio.get_running_loop().time() + 30 * MINUTE

    async def tracker_edited(self):
        if tracker := self._simulation.tracker:
            tracker.meddled.add(self._fate.choice((ROOT, *self._simulation.root.tasks)))

    def _commit_on(self, ref, path):
        repository = self._simulation.repository
        if tip := repository.refs.get(ref):
            files = repository.files(tip) | {path: f"good by hand {len(repository.commits)}\n"}
            repository.refs[ref] = repository.commit(files, [tip], f"On {ref}")


async def _some_moment(simulation):
    """After some transitions, not some time: the brief states deserve as many visits."""
    fate = simulation.fate
    for _ in range(fate.randint(1, 14)):
        with anyio.move_on_after(fate.choice((MINUTE, MINUTE, 6 * HOUR))) as quiet:
            await simulation.supervisor.changed.next().wait()
        if quiet.cancelled_caught:
            return
    await anyio.sleep(fate.around(0.01))


def _is_finished(simulation):
    asks = simulation.root.requests or simulation.supervisor.problem
    return simulation.root.phase in phases.FINISHED and not asks
