"""Keeps the benchmark from rotting. Speed itself is shown by running it, never by a test."""

import re
import subprocess
import sys
from pathlib import Path

from tests.benchmarks.figures import Against, Figure
from tests.benchmarks.rig import CHECKOUT
from tests.support.repos import Repo
from tests.support.tools import missing


def test_benchmark_prints_each_figure_beside_its_floor_without_any_peer(tmp_path):
    if not subprocess.check_output(["bash", "-c", "printf %s $EPOCHREALTIME''"]):
        missing("the benchmark's worker needs bash 5")
    argv = [sys.executable, "-m", "tests.benchmarks", "handoff", "commands", "--quick"]
    argv += ["--programs", Path(sys.executable).parent, "--peers", tmp_path]
    printed = subprocess.check_output(argv, cwd=CHECKOUT, text=True)
    for words in ("Hand-off", "bare git and spawn steps", "status --line", "python -c pass"):
        assert words in printed
    assert "supervisorctl status: not installed" in printed


def test_replay_joins_a_red_commit_to_the_next_and_keeps_the_last_for_do(tmp_path):
    def part(name):
        return {f"{name}.txt": name, f"tests/{name}_test.py": f"test -f {name}.txt\n"}

    makefile = "test:\n\tfor each in tests/*; do sh $$each || exit 1; done\n"
    repo = Repo.create(tmp_path / "repo", {"Makefile": makefile, "tests/none": "", "old": ""})
    repo.commit(part("a") | {"old": None, "link": Path("a.txt")})
    repo.commit({"tests/b_test.py": "false\n"})
    repo.commit(part("b") | {"a.txt": "More"})
    repo.commit(part("c"))
    argv = [sys.executable, "-m", "tests.benchmarks", "replay", "--repository", repo.git_dir]
    argv += ["--check", "sh {tests}", "--think", "0", "--quick"]
    argv += ["--programs", Path(sys.executable).parent]

    printed = subprocess.check_output(argv, cwd=CHECKOUT, text=True)

    assert re.findall(r"tasks proven +(\d)", printed) == ["2", "1"], printed
    for words in ("A plan of 2 tasks", "the floor", "the loop", "worker starts", "its fullest"):
        assert words in printed


def test_target_is_judged_by_the_ratio_and_an_absent_peer_judges_nothing():
    assert Figure("ours", 31, "ms", Against("floor", 10, most=3)).missed
    assert Figure("ours", 39, "/s", Against("peer", 10, least=4)).missed
    assert not Figure("ours", 30, "ms", Against("floor", 10, most=3), Against("x", None, 1)).missed
