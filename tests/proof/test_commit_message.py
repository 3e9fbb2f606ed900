from agentflowd.core import landing
from tests.proof.driver import Driver, row, task


def test_a_commits_body_does_not_repeat_its_subject():
    rows = [row("A1", "true", text="Add a"), row("A2", "true")]
    run = Driver(task("a", title="Add a", acceptance=rows), start=False)

    assert landing.commit_message(run.root, run["a"]).startswith("Add a\n\n- A2 holds\n\n")
