import pytest

from agentflowd.workspace.git import Repository as RealRepository
from tests.simulation.git import MARKER, Repository
from tests.support.repos import Repo


@pytest.mark.anyio
async def test_the_twin_merges_and_reverts_as_git_does(tmp_path):
    # One path for each way in which two sides can add, change, delete or keep a file.
    versions = (None, "one", "two", "three")
    paths = [(old, left, right) for old in versions[:2] for left in versions for right in versions]
    trees = [
        {f"f{n}": f"{path[side]} {n}\n" for n, path in enumerate(paths) if path[side]}
        for side in range(3)
    ]
    repo, twin = Repo.create(tmp_path / "repo", trees[0]), Repository()
    real, bases = (
        RealRepository(repo.git_dir),
        (repo.git("rev-parse", "HEAD"), twin.commit(trees[0], ())),
    )
    ours, theirs = (
        (repo.commit(dict.fromkeys(trees[0]) | tree, on=bases[0]), twin.commit(tree, [bases[1]]))
        for tree in trees[1:]
    )

    merges = [
        (
            await real.combine(ours[0], theirs[0], "M", [ours[0]]),
            twin.combine(ours[1], theirs[1], "M", [ours[1]]),
        ),
        (await real.revert(ours[0], theirs[0], "R"), twin.revert(ours[1], theirs[1], "R")),
    ]

    for by_git, by_twin in merges:
        assert sorted(by_git.conflicts) == sorted(by_twin.conflicts) != []
        files = twin.files(by_twin.commit)
        assert sorted(repo.paths(by_git.commit)) == sorted(files)
        assert await real.markers(ours[0], by_git.commit) == twin.markers(ours[1], by_twin.commit)
        assert await real.changes(ours[0], by_git.commit) == twin.changes(ours[1], by_twin.commit)
        for path, text in files.items():
            assert MARKER in text or repo.show(by_git.commit, path) + "\n" == text


@pytest.mark.anyio
async def test_the_twin_replays_as_git_does(tmp_path):
    base, onto = {"a": "0\n", "removed": "0\n"}, {"a": "owner\n", "b": "1\n"}
    steps = [{"b": "1\n"}, {"a": "1\n", "c": "1\n"}, {"a": "2\n"}, {"d": "1\n"}]
    result = {"a": "both\n", "b": "1\n", "c": "1\n", "d": "1\n", "mended": "1\n"}
    repo, twin = Repo.create(tmp_path / "repo", base), Repository()
    real, files = RealRepository(repo.git_dir), base
    forks = tips = repo.git("rev-parse", "HEAD"), twin.commit(base, ())
    for step in steps:
        files = files | step
        tips = repo.commit(step), twin.commit(files, [tips[1]], "Change\n")
    others = [
        (repo.commit({"removed": None} | tree, on=forks[0]), twin.commit(tree, [forks[1]]))
        for tree in (onto, result)
    ]

    by_git = await real.replay(await real.log(tips[0], [forks[0]]), *(o[0] for o in others), "Rest")
    by_twin = twin.replay(twin.log(tips[1], [forks[1]]), *(o[1] for o in others), "Rest")

    for heads in (by_git, by_twin):
        assert [heads.index(head) for head in heads] == [0, 1, 1, 3, 4]
    for ours, theirs in zip(by_git, by_twin, strict=True):
        assert {p: repo.show(ours, p) + "\n" for p in repo.paths(ours)} == twin.files(theirs)
    reworded = repo.commit(steps[0], "Reworded", on=forks[0])
    assert await real.same_patch(tips[0], reworded) == {repo.git("rev-parse", f"{tips[0]}~3")}
