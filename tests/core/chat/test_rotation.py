import json

from agentflowd.core.chat import rotation, rotation_packet
from tests.simulation.by_hand import row, task


def packet_of(run):
    return json.loads(rotation_packet.packet(run.root).model_dump_json(by_alias=True))


def test_work_without_edits_is_progress_in_its_own_class(drive):
    look = {"id": "r", "prompt": "Look", "class": "research", "acceptance": [row(check="true")]}
    run = drive(look, task("a", review=True))

    run.finish("r", findings=["One", "Two"])
    run.finish_all()

    assert packet_of(run)["progress"] == {
        "coding": {"completed": 1, "evidence": 1},
        "research": {"completed": 1, "evidence": 3},
        "review": {"completed": 0, "evidence": 2},
        "external_wait": {"completed": 0, "evidence": 0},
    }


def test_a_tool_that_returns_is_no_progress_until_its_evidence_is_accepted(drive):
    run = drive(task("a"), failing=["check a"])

    run.finish_all()

    assert packet_of(run)["progress"]["coding"] == {"completed": 0, "evidence": 0}


def test_past_the_threshold_a_fresh_chat_is_recommended_and_work_goes_on(drive):
    run = drive(*map(task, "abcdef"))
    recommended = []
    for name in "abcd":
        run.finish(name)
        recommended.append(rotation.recommends_rotation(run.root))

    assert (recommended, run.running) == ([False, False, False, True], ["e", "f"])
    run.do(rotation.rotate)
    assert not rotation.recommends_rotation(run.root)


def test_a_phase_counts_once_all_its_tasks_are_done(drive):
    run = drive(task("a", phase="one"), task("b", phase="two"), task("c", phase="two"), task("d"))
    run.finish("a")
    run.finish("b")
    assert not rotation.recommends_rotation(run.root)

    run.finish("c")

    assert rotation.recommends_rotation(run.root)


def test_rotation_does_not_fence_the_live_controller(drive):
    run = drive(task("a"))
    before, length = (run.root.epoch, run.root.proof_digest), len(run.journal)

    run.do(rotation.rotate)

    assert [event.kind for _, event in run.journal[length:]] == ["rotated"]
    assert (run.root.epoch, run.root.proof_digest) == before
    run.finish("a")
    assert run.phase == "GOAL_COMPLETE"


def test_an_omitted_flag_never_resets_a_stored_threshold(drive):
    run = drive(task("a"), policy={"limits": {"rotate_after_phases": 7}})

    run.do(rotation.rotate, after_tasks=9)
    run.do(rotation.rotate)
    assert rotation.thresholds(run.root) == (9, 7)

    run.do(rotation.rotate, after_phases=2)
    assert rotation.thresholds(run.root) == (9, 2)
