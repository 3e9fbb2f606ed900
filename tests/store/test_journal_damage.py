import pytest

from tests.support.daemon import Project, task


def segment_of(project, root):
    [path] = project.daemon.home.glob(f"state/roots/{root}-*/journal/*.jsonl")
    return path


@pytest.mark.thorough
def test_a_torn_tail_costs_nothing_and_earlier_damage_stops_only_its_root(own_project, tmp_path):
    (tmp_path / "other").mkdir()
    torn, damaged = own_project, Project(own_project.daemon, tmp_path / "other")
    torn.approve(task("a"), id="torn")
    damaged.approve(task("a"), id="damaged")
    acknowledged = torn.events()
    torn.daemon.kill(15)  # A clean stop leaves snapshots, which must hide nothing.
    with segment_of(torn, "torn").open("ab") as file:
        file.write(b'{"seq":4,"time":17' + b"\0" * 500)
    path = segment_of(damaged, "damaged")
    backup = path.read_bytes()
    path.write_bytes(backup.replace(b'"new_epoch":1', b'"new_epoch":7'))

    torn.daemon.start()

    status = damaged.status()
    [request] = status["requests"]
    assert (status["state"], request["reason"]) == ("USER_ACTION_REQUIRED", "journal-damaged")
    assert f"{path}, line 2:" in request["message"]
    damaged.post("start", refused="journal-damaged")
    torn.post("start")
    assert torn.wait()["state"] == "GOAL_COMPLETE"

    path.write_bytes(backup)
    damaged.post("recheck")
    assert damaged.status()["state"] == "APPROVED"

    torn.daemon.restart()
    assert torn.status()["state"] == "GOAL_COMPLETE"
    assert torn.events()[: len(acknowledged)] == acknowledged
