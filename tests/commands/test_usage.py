import json

from tests.support.daemon import task


def test_status_recommends_a_rotation_and_rotate_writes_the_packet(project):
    project.policy(limits={"rotate_after_tasks": 1})
    before = project.run(task("a"), {"id": "wait", "class": "external_wait"})
    assert before["rotation"]["recommended"] and "agentflowctl rotate" in before["notes"][0]
    file = project.folder / "handoff.json"

    project.ctl("rotate", "--rotate-after-tasks", "3", "--output", file)

    packet, after = json.loads(file.read_text()), project.status()
    assert (packet["schema"], packet["blocked_task_ids"]) == ("controller-handoff/v1", ["wait"])
    assert (after["epoch"], after["state"]) == (before["epoch"], before["state"])
    assert not after["rotation"]["recommended"]
    assert json.loads(project.ctl("rotate"))["policy"]["rotate_after_tasks"] == 3


def test_usage_is_recorded_and_savings_are_labelled_a_heuristic(project):
    project.approve(task("a"))
    figures = "--allowance-credits", "30", "--actual-credits", "42.5", "--estimated-credits", "25"
    file = project.folder / "codeburn.json"
    finding = {"title": "Remove unused skills", "estimatedSavingsUSD": 3}
    file.write_text(json.dumps({"findings": [finding]}))

    recorded = project.ctl("usage", "record", "copilot", "--source", "dashboard", *figures)
    events = project.events()
    said = project.ctl("usage", "optimize", "--codeburn", file)

    assert "actual 42.5 (dashboard), estimated 25, overshoot 12.5" in recorded
    assert "third-party heuristic" in said and "Remove unused skills" in said
    assert project.events() == events
