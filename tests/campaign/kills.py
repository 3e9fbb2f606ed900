"""Kills the real daemon at random moments while it runs plans, and then examines what it left."""

import json
import os
import random
import shutil
import signal
import subprocess
import sys
import threading
import time
from collections import Counter
from contextlib import suppress

import httpx
import psutil

from tests.support.daemon import Project, eventually, scratch_daemon, task

# Workers and checks end within a second, so each leaves a process that only the daemon would end.
LINGER = "(setsid sleep 600 >/dev/null 2>&1 &)"
# Each run of a worker leaves its mark where no kill reaches: twice there is a double launch.
MARK = 'echo "$TASK-$ATTEMPT-$AXIS" >> "$SIGNALS/starts"; sleep {:.2f}; ' + LINGER
EDIT = 'echo "try$ATTEMPT" >> $TASK.txt'


def campaign(kills, seed, report=lambda line: None):
    """Gives the totals. Each round is a new plan, run to its end."""
    chance, totals = random.Random(seed), Counter()
    while totals["kills"] < kills:
        with scratch_daemon() as daemon:
            round_ = Round(Project(daemon, daemon.folder / "project"), chance)
            try:
                totals += round_.play(kills - totals["kills"])
            except BaseException as error:
                kept = shutil.copytree(daemon.home / "state", f"{daemon.folder}-failed")
                shutil.copy(daemon.folder / "daemon.log", kept)
                error.add_note(f"The daemon's state and log are kept in {kept}.")
                raise
        report(", ".join(f"{number} {name}" for name, number in totals.items()))
    return totals


class Round:
    def __init__(self, project, chance):
        self._project, self._daemon, self._chance = project, project.daemon, chance
        # Wrappers keep only a few variables, and nothing else of theirs names the scratch folder.
        self._daemon.env["LC_CAMPAIGN"] = f"{self._daemon.folder}/"
        self._acknowledged = {}  # Every event that a client was shown, by sequence number.
        self._tasks, self._attempts, self._starts = [], {}, []
        for number in range(10):
            self._add_task(f"t{number}")

    def play(self, most_kills):
        project, kills = self._project, 0
        project.policy(reviewer=True, verify="test -f README.md", max_workers=3)
        project.start(*self._tasks)
        while kills < most_kills and self._follow_until_killed():
            kills += 1
            if kills < most_kills and self._chance.random() < 0.15:
                self._kill_while_starting()
                kills += 1
            self._daemon.start()
        self._examine(project.wait())
        return Counter(
            kills=kills, plans=1, launches=len(self._starts), events=len(self._acknowledged)
        )

    def _add_task(self, name):
        chance = self._chance
        attempts, reviewed = chance.choice((1, 1, 1, 2)), chance.random() < 0.2
        mark = MARK.format(chance.uniform(0, 0.6))
        needs = [other for other in self._attempts if chance.random() < 0.2]
        # Run by the daemon on the task's own commit, so it also shows what that was built on.
        check = f"grep -q try{attempts} {name}.txt" + "".join(f" && test -f {n}.txt" for n in needs)
        self._tasks.append(
            task(
                name,
                f"{EDIT}; {mark}",
                check=f"{LINGER}; {check}",
                review_script=mark,
                needs=needs,
                review=reviewed,
            )
        )
        self._attempts[name] = attempts
        self._starts += [f"{name}-{attempt + 1}-" for attempt in range(attempts)]
        self._starts += [f"{name}-1-standards", f"{name}-1-specification"] * reviewed

    def _follow_until_killed(self):
        """False if the root came to rest first.

        The kill follows some event by a random delay: a kill at an even chance in time would
        nearly always find the daemon waiting.
        """
        daemon, chance = self._daemon, self._chance
        delay = chance.choice((0, 0.002, 0.02, 0.2)) * chance.random()
        trigger = self._project.status()["seq"] + chance.randint(1, 16)
        killer = threading.Timer(delay, daemon.kill)
        query = {"repo": str(self._project.repo.path), "follow": "until-rest"}
        query["after"] = len(self._acknowledged)
        with (
            suppress(httpx.TransportError),
            daemon.http.stream("GET", "/v1/events", params=query) as reply,
        ):
            for event in map(json.loads, reply.iter_lines()):
                self._acknowledged[event["seq"]] = _essence(event)
                if event["seq"] == trigger:
                    killer.start()
        if killer.ident:
            killer.join()
        return bool(killer.ident)

    def _kill_while_starting(self):
        """Late in its start, when it replays the journal and takes the lease."""
        argv = [sys.executable, "-P", "-m", "agentflowd"]
        [proof] = self._daemon.home.glob("state/roots/*/resume.key")
        before = proof.stat().st_mtime_ns
        with (
            open(self._daemon.folder / "daemon.log", "ab") as log,
            subprocess.Popen(argv, env=self._daemon.env, cwd="/", stderr=log) as process,
        ):
            try:
                eventually(lambda: proof.stat().st_mtime_ns != before)
                time.sleep(self._chance.uniform(0, 0.05))
            finally:
                process.kill()
        assert process.returncode == -signal.SIGKILL, self._daemon.log

    def _examine(self, status):
        project, events = self._project, self._project.events()
        assert status["state"] == "GOAL_COMPLETE", status["requests"]
        assert not project.events("request-raised")
        assert "Traceback" not in self._daemon.log, self._daemon.log

        replayed = {event["seq"]: _essence(event) for event in events}
        assert self._acknowledged.items() <= replayed.items(), "an acknowledged event is lost"

        starts = (project.signals / "starts").read_text().split()
        assert sorted(starts) == sorted(self._starts), "a worker ran twice, or never"
        assert status["budget"]["launches"] == len(starts)

        for name, attempts in self._attempts.items():
            edits = [f"try{attempt + 1}" for attempt in range(attempts)]
            assert project.staged(f"{name}.txt").split() == edits, "work is lost"
        landed = project.repo.git("log", "--format=%s", "main..agentflow/goal").splitlines()
        assert sorted(landed) == sorted(f"Make {name}" for name in self._attempts)
        project.repo.git("fsck", "--connectivity-only")

        self._daemon.kill()
        try:
            eventually(lambda: not self._orphans(), patience=30)
        except AssertionError:
            raise AssertionError(f"orphans: {[p.info for p in self._orphans()]}") from None

    def _orphans(self):
        """What a daemon started has its scratch folder in a variable, an argument or its cwd."""
        mark = os.fspath(self._daemon.folder) + "/"
        found = psutil.process_iter(["pid", "cmdline", "cwd", "environ"])
        return [each for each in found if each.pid != os.getpid() and mark in repr(each.info)]


def _essence(event):
    return event["type"], event["time"], event["data"]
