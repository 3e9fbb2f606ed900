from agentflowd.core.model import CommandRun
from agentflowd.core.staging import commit_messages
from tests.simulation.by_hand import ByHand, row, task


def test_a_commit_says_how_far_each_row_is_believed_and_does_not_repeat_its_subject():
    rows = [row("A1", "new", text="Add a"), row("A2", "new"), row("A3", "old")]
    run = ByHand(task("a", title="Add a", acceptance=rows))
    run.runs_without["old"] = CommandRun(status=0)

    run.finish("a")

    assert commit_messages.commit_message(run.root, run["a"]) == (
        "Add a\n\n- Proven: A2 holds\n- Still passing: A3 holds\n\n"
        "Agentflow-Root: goal\nAgentflow-Task: a\nAgentflow-Proof: proven\n"
    )
