"""Sync, reject, land and clean, with real git."""

import json

from tests.support.daemon import task
from tests.support.resolver import resolving


def test_a_target_that_breaks_the_proof_is_not_landed_on(project):
    project.run(task("a", check="test -f a.txt && test ! -f poison"))
    theirs = project.repo.commit({"poison": "x\n"})

    assert "a/A1 fails on the final commit" in project.ctl("sync", status=2)

    project.post("land", refused="not-proven")
    project.post("land", partial=True, refused="not-proven")
    assert project.repo.git("rev-parse", "main") == theirs


def test_a_sync_of_an_unfinished_root_checks_the_landed_work_again(project):
    project.run(task("a", check="test ! -f poison"), {"id": "wait", "class": "external_wait"})
    project.repo.commit({"poison": "x\n"})

    assert "a/A1 now fails" in project.post("sync")["message"]


def test_a_partial_landing_takes_only_what_is_proven(project):
    looked_at = [{"id": "A1", "text": "It looks right", "lane": "manual-ui"}]
    project.approve(task("a", acceptance=looked_at), task("b", check="false"))
    project.post("land", partial=True, refused="not-proven")
    project.post("start")
    project.wait()

    assert "still untested: a/A1" in project.ctl("land", "--partial")

    assert project.repo.paths("main") == ["README.md", "a.txt"]
    assert project.status()["state"] == "USER_ACTION_REQUIRED"


def test_reject_takes_work_out_and_names_what_it_breaks(project):
    project.run(task("a"), task("b", needs=["a"], check="test -f a.txt"), task("c"))

    said = project.ctl("reject", "a", "--reason", "Wrong idea", status=2)

    assert "built on it" in said and "b/A1 fails" in said
    assert project.staged() == ["README.md", "b.txt", "c.txt"]
    project.post("reject", task="b")
    assert project.wait()["state"] == "GOAL_COMPLETE"
    assert project.staged() == ["README.md", "c.txt"]


def test_a_revert_that_conflicts_is_settled_by_an_agent(project):
    resolving(project, keep="line[0] not in '<=>|' and line != 'a\\n'")
    project.repo.commit({"log.txt": "start\n"})
    lines = (("a", []), ("b", ["a"]))
    project.run(
        *(
            task(n, f"echo {n} >> log.txt", writes=["log.txt"], needs=x, check=f"grep {n} log.txt")
            for n, x in lines
        )
    )

    assert "a is out" in project.post("reject", task="a")["message"]

    assert project.staged("log.txt") == "start\nb"
    assert project.status()["state"] == "GOAL_COMPLETE"


def test_a_revert_that_an_agent_leaves_undone_is_put_to_the_owner(project):
    appends = task("b", "echo b >> a.txt", writes=["a.txt"], needs=["a"], check="grep b a.txt")
    project.run(task("a"), appends)

    assert "a is out" not in project.ctl("reject", "a", status=2)

    [request] = project.wait()["requests"]
    assert request["reason"] == "left-as-before" and "a.txt" in request["message"]
    project.post("land", partial=True, refused="not-proven")
    project.post("answer", id=request["id"], text="approve")
    assert project.wait()["state"] == "GOAL_COMPLETE"


def test_a_conflict_without_markers_does_not_drop_the_owners_change(project):
    project.run(task("a", r"printf 'ours\0' > a.txt"))
    theirs = project.repo.commit({"a.txt": "theirs\0"})

    assert project.post("land")["commit"] is None

    assert project.reasons() == ["left-as-before"]
    assert project.repo.git("rev-parse", "main") == theirs


def test_work_that_was_landed_for_the_owner_can_be_rejected_and_redone(project):
    project.run(task("a", "echo try$ATTEMPT >> a.txt"))
    project.post("land")

    project.post("reject", task="a", redo=True, reason="Again")
    project.wait()
    project.post("land")

    assert (project.repo.path / "a.txt").read_text() == "try2\n"


def test_a_revision_reverts_a_removed_task_and_yes_does_not_raise_the_cap(project):
    project.run(task("a"))
    plan = project.plan(task("b"), task("c"))

    said = project.ctl("run", plan, "--yes", status=2)

    assert "a [revert]" in said and "budget revise --new-cap" in said
    status = project.status()
    assert (status["budget"], project.reasons()) == ({"launches": 2, "cap": 2}, ["launch-cap"])
    assert "a.txt" not in project.staged()


def test_clean_asks_before_dropping_work_and_usage_still_knows_the_root(project):
    project.start(task("a", "echo a > a.txt; signal up; await never"))
    project.signalled("up")
    project.post("cancel")

    assert "never landed" in project.ctl("clean")
    assert project.repo.show("refs/agentflow/goal/a/L1", "a.txt") == "a"

    assert "Retired goal" in project.ctl("clean", input="y\n")
    assert project.repo.git("for-each-ref", "--format=%(refname)") == "refs/heads/main"
    [used] = json.loads(project.ctl("usage", "show", "--json"))["roots"]
    assert (used["id"], used["retired"], used["sessions"]) == ("goal", True, 1)
