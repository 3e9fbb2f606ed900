from agentflowd.core.chat import rotation
from agentflowd.core.flow import phases
from tests.core.chat.test_rotation import packet_of
from tests.simulation.by_hand import task

TOKEN = "ghp_" + "a1" * 18


def test_no_title_prose_or_secret_enters_the_packet_not_even_as_a_labels_suffix(drive):
    prose = {"title": "PROSE", "prompt": "PROSE", "phase": "review-PROSE", "approach": "PROSE"}
    plan = task("asks", **prose), task(f"fix_{TOKEN}"), task("busy", **prose), task("next")
    run = drive(*plan, goal="PROSE", policy={"max_workers": 2})
    run.finish("asks", outcome="blocked", question="PROSE?")

    found = packet_of(run)

    assert "PROSE" not in str(found) and TOKEN not in str(found)
    assert found["schema"] == "controller-handoff/v1"
    assert found["checkpoint"] == {"state": "running", "phase": "coding", "epoch": 1, "revision": 1}
    ids = [found[f"{kind}_task_ids"] for kind in ("ready", "active", "blocked", "omitted")]
    assert ids == [["next"], ["busy"], ["asks"], 1]
    assert found["next_action"] == "answer-requests"


def test_the_packet_stays_small_for_a_large_plan(drive):
    found = packet_of(drive(*(task(f"t{n}") for n in range(150)), start=False))

    assert (len(found["ready_task_ids"]), found["omitted_task_ids"]) == (100, 50)


def test_a_finished_root_gives_a_terminal_packet_with_nothing_to_continue(drive):
    complete, cancelled = drive(*map(task, "abcd")), drive(task("a"))
    complete.finish_all()
    cancelled.do(phases.cancel)

    for run in (complete, cancelled):
        run.do(rotation.rotate)
        found = packet_of(run)
        assert (found["terminal"], found["next_action"]) == (True, "none")
        assert found["ready_task_ids"] == found["active_task_ids"] == found["requests"] == []
    assert (complete.phase, cancelled.phase) == ("GOAL_COMPLETE", "CANCELLED")
