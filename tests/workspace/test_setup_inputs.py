"""`setup` runs again exactly when something that it may have depended on has changed."""

import pytest

from agentflowd.workspace import setup_inputs
from tests.runners.conftest import rig
from tests.support.daemon import task

__all__ = ["rig"]

FILES = {
    "deps.any": "one\n",
    "notes.txt": "n\n",
    "gen/a.proto": "a\n",
    "tests/test_a.py": "a = 1\n",
}
READS = "mkdir build; cat deps.any gen/* > build/out"


async def runs_again(rig, setup, change):
    rig.approve(FILES, setup=f"{setup}; date +%N > id")
    first = await rig.check("cat id")
    return (await rig.check("cat id", rig.commit(change))).output != first.output


@pytest.mark.anyio
@pytest.mark.parametrize(
    ("setup", "change", "again"),
    [
        (READS, {"deps.any": "two\n"}, True),
        (READS, {"deps.any": None}, True),
        (f"{READS}; touch -a -d @1 deps.any", {"deps.any": "two\n"}, True),
        ("git log -1 > made; touch -a -d @1 .git", {"notes.txt": "edited\n"}, True),
        (READS, {"gen/b.proto": "b\n"}, True),
        (READS, {"notes.txt": "edited\n"}, False),
        (READS, {"tests/test_a.py": "a = 2\n", "tests/test_b.py": ""}, False),
        (READS, {"tests/unit/__init__.py": "", "tests/unit/helpers.py": ""}, False),
        ("ls tests > listed", {"tests/unit/helpers.py": ""}, True),
        ("ls tests > listed", {"tests/test_b.py": ""}, True),
        ("ls -R . > listed", {"tests/new/test_b.py": ""}, True),
        ("wc -l < tests/test_a.py > lines", {"tests/test_a.py": "\n\n"}, True),
        ("test -f tests/local.cfg || touch plain", {"tests/local.cfg": ""}, True),
        ("git show HEAD:notes.txt | rev > made", {"notes.txt": "edited\n"}, True),
        ("echo n > as-if-cloned", {"notes.txt": "edited\n"}, True),
        ("sed -i s/n/m/ notes.txt", {"notes.txt": "edited\n"}, True),
    ],
)
async def test_setup_follows_what_it_read_listed_or_looked_for(rig, setup, change, again):
    assert await runs_again(rig, setup, change) is again


@pytest.mark.anyio
async def test_without_access_times_any_change_counts(rig, monkeypatch):
    monkeypatch.setattr(setup_inputs, "_was_read", lambda path: False)  # As on a `noatime` mount.
    assert await runs_again(rig, READS, {"notes.txt": "edited\n"})


BUILDS = {"setup": "mkdir build && rev lib.txt > build/lib", "verify": "grep -q doog build/lib"}


def test_checks_see_the_build_of_their_own_commit(project):
    project.repo.commit({"lib.txt": "good\n", ".gitignore": "build/\n"})
    project.policy(**BUILDS, max_checks=1)
    mends = task("a", "echo good one > lib.txt", check="grep -q eno build/lib", writes=["lib.txt"])
    breaks = task("b", "echo bad > lib.txt; touch b.txt", writes=["lib.txt", "b.txt"], needs=["a"])

    project.run(mends, breaks)

    assert (project.states(), project.staged("lib.txt")) == (
        {"a": "done", "b": "blocked"},
        "good one",
    )


def test_work_that_breaks_setup_goes_back_to_its_writer(project):
    project.repo.commit({"any.cfg": "good\n"})
    project.policy(setup="grep -q good any.cfg")
    work = "touch a.txt; [ $ATTEMPT = 1 ] && echo bad > any.cfg || echo good > any.cfg"

    status = project.run(task("a", work, writes=["a.txt", "any.cfg"]))

    assert (status["state"], status["budget"]["launches"]) == ("GOAL_COMPLETE", 2)
