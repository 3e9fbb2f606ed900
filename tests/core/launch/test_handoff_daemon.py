from tests.support.daemon import task


def test_the_handoff_tells_the_worker_all_that_it_needs(project):
    delivers = """echo > a.txt; answer '{"summary": "The key is in the drawer"}'"""

    project.run(
        task("a", delivers), task("b", 'signal told < "$HANDOFF"; echo > b.txt', needs=["a"])
    )

    told = project.signalled("told")
    for part in (
        "# Task b: Make b",
        "Change only `b.txt`",
        "Git is read-only",
        "- A1: It is there (checked by `test -f b.txt`)",
        "changing a.txt",
        "> The key is in the drawer",
        "$AGENTFLOW_INBOX/result.json",
    ):
        assert part in told
