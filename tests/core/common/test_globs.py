import pytest
from hypothesis import given
from hypothesis import strategies as st

from agentflowd.core.common import globs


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
