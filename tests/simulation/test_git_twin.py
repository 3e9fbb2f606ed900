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
