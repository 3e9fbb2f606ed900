"""The journal: what one transition costs, and what a long history costs at a restart."""

import os
import signal
import subprocess
import time
from functools import partial
from unittest import mock

import anyio
import structlog.testing

from agentflowd import durable
from agentflowd.core.flow import phases
from agentflowd.core.model.events.root import Paused
from agentflowd.core.traversal import just
from agentflowd.places import Home
from agentflowd.supervisor.real_world import real_world
from agentflowd.supervisor.roots import open_roots
from tests.benchmarks import peers
from tests.benchmarks.figures import Against, Figure, interleaved, ms
from tests.benchmarks.rig import FOR_EVER, chain, names, task


def transitions(bench):
    """Each pauses or resumes a root with a running worker, and is on disk before the next."""
    count = bench.size(1000, 10)
    with bench.daemon() as daemon:
        project = _running(daemon, 100, workers=1)

        def in_process():
            daemon.kill(signal.SIGTERM)
            rate = _in_root(daemon, partial(_commits_a_second, count))
            daemon.start()
            return rate

        dbos = partial(peers.dbos_steps_a_second, bench, daemon, count)
        found = interleaved(
            bench.size(5),
            ours=in_process,
            socket=lambda: 1000 * count / sum(_over_socket(project, count)),
            bare=partial(_appends_a_second, daemon, count),
            dbos=dbos if bench.peer("python") else None,
        )
    bare = Against("bare append and fdatasync", found["bare"])
    peer = partial(Against, "DBOS steps on SQLite, in process", found["dbos"])
    yield Figure("Durable transitions, in process", found["ours"], "/s", bare, peer(least=4))
    yield Figure("The same, each a call over the socket", found["socket"], "/s", peer())


def large_root(bench):
    few, many, ids = 100, bench.size(10_000, 200), names(bench.size(20, 2), "c")
    with bench.daemon() as daemon:
        small, large = (_running(daemon, size, workers=bench.size(8)) for size in (few, many))
        found = interleaved(
            bench.size(10),
            small=partial(_over_socket, small, bench.size(200, 2)),
            large=partial(_over_socket, large, bench.size(200, 2)),
        )
        against = Against(f"{few} tasks", found["small"], most=1.5)
        yield Figure(f"A transition with {many:,} tasks in the root", found["large"], "ms", against)

        def hand_offs(size):
            project = daemon.project()
            project.script({ids[-1]: FOR_EVER})
            project.start(*chain(ids), *(task(name, needs=ids[-1:]) for name in names(size)))
            project.await_workers(ids)
            project.retire()
            return project.hand_offs(ids)

        found = interleaved(
            bench.size(2), small=partial(hand_offs, few), large=partial(hand_offs, many)
        )
    against = Against(f"{few} tasks", found["small"], most=1.5)
    yield Figure(f"A hand-off with {many:,} tasks in the root", found["large"], "ms", against)


def restart(bench):
    events, tasks = bench.size(1_000_000, 2000), bench.size(10_000, 10)
    with bench.daemon() as empty, bench.daemon() as old, bench.daemon() as large:
        old.project().approve(*map(task, names(100)))
        lengthen_journal(old, events)
        large.project().approve(*map(task, names(tasks)))

        def start(daemon):
            daemon.kill(signal.SIGTERM)
            return ms(daemon.start)

        imports = "import anyio, fastapi, structlog, uvicorn, uvloop"
        argv = [bench.programs / "python", "-c", f"{imports}, os; os._exit(0)"]
        found = interleaved(
            bench.size(9),
            imports=partial(ms, subprocess.run, argv, env=empty.env, check=True),
            empty=partial(start, empty),
            old=partial(start, old),
            large=partial(start, large),
        )
    floor = Against("importing its libraries", found["imports"])
    yield Figure("Empty start, until the first answer", found["empty"], "ms", floor)
    fresh = partial(Against, "empty start", found["empty"])
    yield Figure(f"Restart with {events:,} events", found["old"], "ms", fresh(most=1.5))
    yield Figure(f"Restart with {tasks:,} tasks", found["large"], "ms", fresh())


def lengthen_journal(daemon, events):
    """The events are real records, written by the real writer. They leave the state small."""

    async def write(supervisor):
        while supervisor.writer.seq < events:
            await supervisor.command(just(*[Paused()] * 1000))

    daemon.kill(signal.SIGTERM)
    _in_root(daemon, write)
    daemon.start()


def _running(daemon, size, workers):
    project, ids = daemon.project(max_workers=workers), names(size)
    project.script(dict.fromkeys(ids[:workers], FOR_EVER))
    project.start(*map(task, ids))
    project.await_workers(ids[:workers])
    return project


def _over_socket(project, count):
    call = partial(project.daemon.request, key=project.daemon.key, repo=project.repo.path)
    return [ms(call, path) for path in ("pause", "start") * (count // 2)]


def _in_root(daemon, action):
    """Runs the action on the stopped daemon's one root, with the daemon's own parts."""

    async def main():
        async with real_world(Home(daemon.home)) as world, open_roots(world) as roots:
            [supervisor] = roots.all.values()
            return await action(supervisor)

    with mock.patch.dict(os.environ, daemon.env, clear=True), structlog.testing.capture_logs():
        return anyio.run(main, backend_options={"use_uvloop": True})


async def _commits_a_second(count, supervisor):
    await supervisor.until(lambda: supervisor.root.preflighted)
    began = time.perf_counter()
    for rule in (phases.pause, phases.start) * (count // 2):
        assert await supervisor.command(rule)
    return count / (time.perf_counter() - began)


def _appends_a_second(daemon, count):
    with open(daemon.scratch() / "journal", "ab", buffering=0) as file:
        began = time.perf_counter()
        for _ in range(count):
            file.write(b"x" * 160)
            durable.sync(file.fileno())
        return count / (time.perf_counter() - began)
