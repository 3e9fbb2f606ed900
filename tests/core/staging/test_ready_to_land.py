from tests.support.daemon import task


def test_land_never_overwrites_uncommitted_changes(project):
    project.run(task("a", "echo new > README.md", check="true", writes=["README.md"]))
    (project.repo.path / "README.md").write_text("Mine")

    assert "uncommitted" in project.ctl("land", status=1).lower()

    assert (project.repo.path / "README.md").read_text() == "Mine"
    assert project.status()["state"] == "GOAL_COMPLETE"
