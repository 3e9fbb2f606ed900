"""Work stays within its boundary."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agentflowd.core.common import globs
from agentflowd.core.model import Route
from agentflowd.core.model.routes import route_faults
from agentflowd.providers import RULES
from tests.support.daemon import task


@pytest.mark.parametrize(
    ("glob", "path", "covered"),
    [
        ("src", "src/a/b.py", True),
        ("./src/", "src/a.py", True),
        ("src", "src2/a.py", False),
        ("src", "lib/src/a.py", False),
        ("*.py", "a.py", True),
        ("*.py", "src/a.py", False),
        ("**/*.py", "a.py", True),
        ("src/**/t?.py", "src/a/b/t1.py", True),
        ("app/[id].tsx", "app/[id].tsx", True),
        ("app/[id].tsx", "app/i.tsx", False),
        (".", "any/line\nbreak", True),
    ],
)
def test_globs_are_anchored_at_the_top_and_a_folder_covers_its_contents(glob, path, covered):
    assert globs.covers([globs.normalise(glob)], path) is covered


def joined(*names):
    return st.lists(st.sampled_from(names), min_size=1, max_size=3).map("/".join)


GLOBS = joined("a", "ab", "b", "*", "a*", "*b", "?", "**")


@given(GLOBS, GLOBS, st.lists(joined("a", "ab", "b", "bb"), min_size=20))
def test_globs_that_share_a_path_are_always_found_to_overlap(ours, theirs, paths):
    shared = [path for path in paths if globs.covers([ours], path) and globs.covers([theirs], path)]

    assert globs.may_overlap([ours], [theirs]) or not shared


def test_globs_that_cannot_meet_do_not_overlap():
    assert not globs.may_overlap(["src/*.py", "docs/a*"], ["src/*.md", "docs/b*", "src2"])


@pytest.mark.parametrize(
    ("path", "writes", "lands"),
    [
        (".agentflow/skills.toml", ["**"], False),
        (".agentflow/skills.toml", [".agentflow"], False),
        (".github/workflows/ci.yml", ["**"], False),
        (".github/workflows/ci.yml", [".github/workflows/ci.yml"], True),
    ],
)
@pytest.mark.sample("writes0", "writes3")
def test_the_policy_is_never_changed_nor_workflows_unless_named(project, path, writes, lands):
    project.policy(limits={"same_approach_failures": 1})
    (project.repo.path / ".git/info/exclude").write_text("/.agentflow/policy.toml\n")

    project.run(
        task("a", f"mkdir -p $(dirname {path}); echo > {path}", check="true", writes=writes)
    )

    assert (path in project.staged()) is lands
    assert project.reasons() == ([] if lands else ["same-approach-limit"])


@pytest.mark.parametrize(
    ("command", "refused"),
    [
        (("make", "review"), True),
        (("/usr/bin/npm", "run", "review"), True),
        (("sh", "-c", "cd tools && just review"), True),
        (("python3", "tools/make.py"), False),
        (("sh", "-c", "./review.sh --ask 'make sure'"), False),
    ],
)
def test_a_reviewer_is_never_started_by_a_launcher_that_reads_the_worktree(command, refused):
    route = Route(provider="command", command=command)

    assert bool(list(route_faults("review", route, RULES))) is refused
    assert not list(route_faults("coding", route.model_copy(update={"roles": ("coding",)}), RULES))
