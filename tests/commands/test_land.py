"""`land` and `sync` put the root's commits on the branch as it is now, and nothing else."""

import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tests.commands.owner import BRANCH, ever_had, everything, head, subjects, touch_up
from tests.support.daemon import eventually, task
from tests.support.repos import write
from tests.support.resolver import resolving

TWO = (task("a"), task("b", needs=["a"]))
SIGNED = "Signed-off-by: Ada <ada@example.com>"


def test_the_commits_are_replayed_on_the_moved_branch_and_checked_there(project):
    project.policy(verify=f"ls > {project.signals}/verified")
    project.run(*TWO)
    project.repo.commit({"mine": "x"}, "Mine")
    assert "main has moved by 1 commit" in project.ctl("status")

    assert "2 commits went on top" in project.ctl("land")

    assert subjects(project) == ["Mine", "Make a", "Make b"]
    assert project.signalled("verified").split() == ["README.md", "a.txt", "b.txt", "mine"]
    status = project.status()
    assert (status["state"], status["completion_audit"]["status"]) == ("LANDED", "complete")
    assert status["tip"] == head(project) == head(project, BRANCH)
    assert status["tasks"][0]["why"].startswith(f"landed as {head(project, 'main~')[:12]}")


@pytest.mark.parametrize("removal", ["reset --hard HEAD~", "amend"])
@pytest.mark.parametrize("first", ["land", "sync"])
@pytest.mark.sample("land-reset", "sync-amend")
def test_a_commit_that_the_owner_removed_stays_out(project, removal, first):
    project.repo.commit({"password": "x", "kept": "x"})
    project.run(*TWO)
    if removal == "amend":
        project.repo.git("rm", "-q", "password")
    project.repo.git(*removal.replace("amend", "commit --amend --no-edit").split())

    project.post(first)
    assert not ever_had(project, "password", BRANCH)
    project.post("land")

    assert not ever_had(project, "password")
    assert subjects(project) == [*["Change"] * (removal == "amend"), "Make a", "Make b"]


def test_work_under_way_during_a_sync_does_not_bring_a_removed_commit_back(project):
    project.repo.commit({"password": "x"})
    project.start(task("a"), task("b", "signal up; await go; echo b > b.txt", needs=["a"]))
    project.signalled("up")
    project.repo.git("reset", "--hard", "HEAD~")

    project.post("sync")
    project.signal("go")
    project.wait()
    project.post("land")

    assert not ever_had(project, "password") and subjects(project) == ["Make a", "Make b"]


def test_a_commit_that_was_merged_into_staging_by_hand_and_then_removed_stays_out(project):
    project.run(task("a"))
    project.repo.commit({"password": "x"})
    for step in (f"switch {BRANCH}", "merge --no-edit main", "switch main", "reset --hard HEAD~"):
        project.repo.git(*step.split())

    project.post("land")

    assert not ever_had(project, "password") and subjects(project) == ["Make a"]


def test_a_commit_that_is_removed_while_the_checks_run_stays_out(project):
    signals = project.signals
    waits = f"touch {signals}/checking; until [ -e {signals}/go ]; do sleep 0.02; done"
    project.run(task("a", check=f"test -f a.txt && if [ -e password ]; then {waits}; fi"))
    project.repo.commit({"password": "x"})
    with ThreadPoolExecutor() as threads:
        landing = threads.submit(project.post, "land")
        project.signalled("checking")
        project.repo.git("reset", "--hard", "HEAD~")
        project.signal("go")

    assert landing.result()["state"] == "LANDED" and subjects(project) == ["Make a"]


def test_a_gc_during_the_checks_leaves_the_commits_on_trial(project):
    pause = f"echo once >> {project.signals}/checking; until test -e {project.signals}/go"
    project.policy(verify=f"test ! -e mine || {{ {pause}; do sleep 0.02; done; }}")
    project.run(task("a"))
    project.repo.commit({"mine": "x"}, "Mine")
    with ThreadPoolExecutor() as threads:
        landing = threads.submit(project.post, "land", squash=True)
        project.signalled("checking")
        held = project.repo.git("log", "--format=%s", "--glob=refs/agentflow").split("\n")
        project.repo.git("gc", "-q", "--prune=now")
        project.signal("go")

    assert landing.result()["state"] == "LANDED" and "Reach it" in held
    assert project.signalled("checking").split() == ["once"]
    assert "_trial" not in project.repo.git("for-each-ref")


def test_a_task_can_be_rejected_after_its_commit_was_replayed(project):
    project.run(*TWO)
    project.repo.git("commit", "--amend", "-m", "Reworded")
    project.post("sync")
    project.repo.git("reflog", "expire", "--expire=now", "--all")
    project.repo.git("gc", "-q", "--prune=now")

    project.post("reject", task="b")

    assert project.staged() == ["README.md", "a.txt"]


def test_a_resolution_is_reviewed_and_shown_and_lands_only_when_the_owner_agrees(project):
    resolving(project, review=project.scripted_route)
    project.run(*TWO)
    mine = project.repo.commit({"a.txt": "require_login\n"}, "Mine")

    said = project.ctl("land", status=2, input="n\n")

    assert "resolved conflicts in a.txt. A review approved" in said
    assert "-=======\n require_login\n" in said and head(project) == mine
    assert [each["task"] for each in project.events("verdict-given")] == ["sync-1"]
    assert project.post("land", accept=["another"])["commit"] is None
    project.repo.commit({"later": "x"}, "Later")

    assert "require_login" in project.ctl("land", input="y\n")

    assert (project.repo.path / "a.txt").read_text() == "a\nrequire_login\n"
    assert subjects(project) == ["Mine", "Later", "Make a", "Make b"]
    assert "<<<" not in project.repo.git("log", "-p", "main")


def test_a_resolution_that_the_review_objects_to_does_not_land_even_with_yes(project):
    objection = {"verdict": "changes-requested", "findings": ["It drops require_login"]}
    script = f"echo '{json.dumps(objection)}' > $AGENTFLOW_INBOX/overrides; exec \"$@\""
    reviewer = ["sh", "-c", script, "sh", *map(str, project.scripted_route["command"])]
    resolving(project, keep="line == 'a\\n'", review={"provider": "command", "command": reviewer})
    project.run(task("a", "printf 'a\\nb\\n' > a.txt"))
    mine = project.repo.commit({"a.txt": "require_login\n"})

    project.ctl("land", "--yes", status=2)

    assert head(project) == mine and project.events("sent-back")[-1]["data"]["setback"] == (
        "changes-requested"
    )


def test_a_resolution_from_an_earlier_sync_is_asked_about_too(project):
    resolving(project)
    project.run(task("a"))
    mine = project.repo.commit({"a.txt": "mine\n"})
    project.post("sync")

    [resolution] = project.post("land")["resolutions"]

    assert (resolution["reviewed"], head(project)) == (False, mine)
    assert json.loads(project.client("land", "--yes", "--json").stdout)["state"] == "LANDED"


def test_a_writers_own_resolution_against_the_owners_commit_is_reviewed_and_shown(project):
    project.policy(reviewer=True)
    project.start(task("a", "signal up; await go; echo a > a.txt", check="grep -x a a.txt"))
    project.signalled("up")
    mine = project.repo.commit({"a.txt": "require_login\n"})
    project.post("sync")
    project.signal("go")
    assert project.wait()["state"] == "GOAL_COMPLETE"

    said = project.ctl("land", status=2)

    assert "-require_login" in said and "A review approved" in said and head(project) == mine


def test_a_sync_that_is_stuck_gives_way_when_the_owner_removes_the_conflict(project):
    project.run(task("a", r"printf 'ours\0' > a.txt"))
    project.repo.commit({"a.txt": "password\0"})
    project.post("sync")
    assert project.reasons() == ["left-as-before"]
    project.repo.git("reset", "--hard", "HEAD~")

    project.post("sync")
    project.wait()
    project.post("land")

    assert subjects(project) == ["Make a"]


@pytest.mark.parametrize("target_moves", [False, True])
def test_a_commit_on_the_staging_branch_is_taken_in(project, target_moves):
    project.run(task("a"))
    commit = touch_up(project, {"mine": "x"}, "Change")
    if target_moves:
        project.repo.commit({"other": "x"}, "Change")

    assert commit[:12] in project.ctl("land")

    assert project.repo.git("log", "-1", "--format=%an %s", "main") == "Owner Change"
    assert project.repo.show("main", "mine") == "x" and project.status()["tip"] == head(project)
    assert project.post("clean")["retired"] == ["goal"]


def test_an_amended_staging_branch_is_taken_in_and_a_rewound_one_is_not(project):
    project.run(*TWO)
    tip = head(project, BRANCH)
    project.repo.git("branch", "-f", BRANCH, f"{tip}~")
    assert tip in project.post("land", refused="rewound")["message"]

    project.repo.git("switch", "-q", "-C", BRANCH, tip)
    write(project.repo.path, {"b.txt": "better\n"})
    project.repo.git("commit", "-qa", "--amend", "-m", "Reworded")
    project.post("land")

    assert project.repo.show("main", "b.txt") == "better"


def test_sync_takes_in_a_commit_on_the_staging_branch_and_checks_it(project):
    project.run(task("a"))
    touch_up(project, {"a.txt": None})

    assert "a/A1 fails on the final commit" in project.ctl("sync", status=2)

    touch_up(project, {"a.txt": "again"})
    assert project.post("sync")["state"] == "GOAL_COMPLETE"


def fails_a_row(project):
    project.repo.commit({"poison": "x"})
    return "not-proven"


def fails_verify(project):
    project.repo.commit({"broken": "x"})
    return "not-proven"


def fails_on_staging(project):
    touch_up(project, {"broken": "x"})
    return "not-proven"


def has_a_file_in_the_way(project):
    project.repo.commit({"mine": "x"})
    write(project.repo.path, {"a.txt": "mine"})
    return "uncommitted-changes"


def edits_what_is_in_conflict(project):
    project.repo.commit({"a.txt": "mine\n"})
    write(project.repo.path, {"a.txt": "mine, edited\n"})
    return "uncommitted-changes"


def leaves_a_lock(project):
    Path(project.repo.git_dir, "refs/heads/main.lock").touch()
    return "git-failed"


def is_merging(project):
    side = project.repo.commit({"side": "x"}, on="main")
    project.repo.git("merge", "--no-ff", "--no-commit", side)
    return "branch-busy"


def deletes_the_branch(project):
    project.repo.git("switch", "-c", "other")
    project.repo.git("branch", "-D", "main")
    return "no-target"


@pytest.mark.parametrize(
    "owner",
    [
        *(fails_a_row, fails_verify, fails_on_staging, has_a_file_in_the_way),
        *(edits_what_is_in_conflict, leaves_a_lock, is_merging, deletes_the_branch),
    ],
)
@pytest.mark.sample("fails_verify", "edits_what", "leaves_a_lock")
def test_a_refused_land_changes_nothing(project, owner):
    project.policy(verify="test ! -e broken")
    project.run(task("a", check="test -f a.txt -a ! -e poison"))
    reason = owner(project)
    before = everything(project)

    project.post("land", refused=reason)

    assert everything(project) == before


def test_an_ignored_file_in_the_way_is_named_before_anything_changes(project):
    project.repo.commit({".gitignore": "a.txt\n"})
    project.run(task("a", writes=["a.txt"]))
    write(project.repo.path, {"a.txt": "mine"})

    assert "(a.txt)" in project.post("land", refused="uncommitted-changes")["message"]
    assert (project.repo.path / "a.txt").read_text() == "mine"


@pytest.mark.parametrize("first", ["land", "sync"])
def test_a_regenerated_lock_file_keeps_the_owners_pin(project, first):
    project.repo.commit({"lock": "old\n"})
    project.policy(shared=["lock"], regenerate="(head -1 lock; cat *.txt) > new; mv new lock")
    project.run(task("a", "echo a > a.txt; echo a >> lock"))
    project.repo.commit({"lock": "mended\nb\n", "b.txt": "b\n"})

    project.post(first)
    project.post("land")

    assert project.repo.show("main", "lock").split() == ["mended", "a", "b"]


def test_unrelated_edits_stay_as_they_are(project):
    project.repo.commit({"staged": "1"})
    project.run(task("a"))
    project.repo.commit({"moved": "x"})
    write(project.repo.path, {"README.md": "Edited", "staged": "2", "new": "x"})
    project.repo.git("add", "staged")

    project.post("land")

    assert project.repo.git("status", "--porcelain") == " M README.md\nM  staged\n?? new"


def test_lands_at_once_take_turns_also_those_of_two_roots(project):
    project.run(task("a"))
    project.run(task("b"), id="second")
    eventually(lambda: {root["state"] for root in project.daemon.roots()} == {"GOAL_COMPLETE"})
    project.repo.commit({"mine": "x"}, "Mine")

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(lambda root: project.ctl("land", "-w", root), ["goal", "second"] * 2))

    assert sorted(subjects(project)) == ["Make a", "Make b", "Mine"]
    assert project.repo.git("status", "--porcelain") == ""


def test_squash_makes_one_commit_that_counts_as_landed(project):
    project.run(*TWO)
    project.repo.commit({"mine": "x"}, "Mine")

    project.ctl("land", "--squash")

    assert subjects(project) == ["Mine", "Reach it"]
    assert "- Make a\n- Make b\n" in project.repo.git("log", "-1", "--format=%b")
    assert project.repo.paths("main") == ["README.md", "a.txt", "b.txt", "mine"]
    assert "already has the work" in project.post("land")["message"]
    assert project.post("clean")["retired"] == ["goal"]


def test_a_landing_can_be_undone_and_made_again_in_another_way(project):
    project.run(*TWO)
    project.post("land")
    project.repo.git("reset", "--hard", "HEAD~2")
    assert "Make b" in str(project.post("clean")["kept"])

    project.post("land", squash=True)

    assert subjects(project) == ["Reach it"]


@pytest.mark.parametrize("squash", [False, True])
@pytest.mark.sample("True")
def test_what_landed_in_part_and_was_amended_does_not_land_again(project, squash):
    project.start(task("a"), task("b", "signal up; await go; echo b > b.txt", needs=["a"]))
    project.signalled("up")
    project.post("land", partial=True, squash=squash)
    write(project.repo.path, {"a.txt": "amended\n"})
    project.repo.git("commit", "-qa", "--amend", "-m", "Reworded")
    project.signal("go")
    project.wait()

    project.post("land")

    assert subjects(project) == ["Reworded", "Make b"]
    assert project.repo.show("main", "a.txt") == "amended"


ONE_FILE = (
    task("a", "seq 9 > a.txt"),
    task("b", "printf 'b\\npassword\\n' >> a.txt; touch b.txt", needs=["a"], writes=["*.txt"]),
)


@pytest.mark.parametrize("branch", ["main", BRANCH])
@pytest.mark.sample("main")
def test_commits_that_the_owner_squashed_and_cut_are_still_there(project, branch):
    project.run(*ONE_FILE)
    if branch == "main":
        project.post("land")
    project.repo.git("switch", "-q", branch)
    project.repo.git("reset", "--soft", "HEAD~")
    write(project.repo.path, {"a.txt": project.repo.show(BRANCH, "a.txt").split("b")[0] + "b\n"})
    project.repo.git("commit", "-qam", "Mine", "--amend")
    project.repo.git("switch", "-q", "main")
    project.repo.git("reflog", "expire", "--expire=now", "--all")

    project.post("land")

    assert subjects(project) == ["Mine"] and "password" not in project.repo.show("main", "a.txt")
    assert project.post("clean")["retired"] == ["goal"]


def test_a_reworded_commit_does_not_stand_for_one_that_was_reset_away(project):
    project.run(*ONE_FILE)
    project.post("land")
    project.repo.git("reset", "--hard", "HEAD~")
    project.repo.git("commit", "--amend", "-m", "Reworded")

    project.post("land")

    assert subjects(project) == ["Reworded", "Make b"]


@pytest.mark.parametrize("asked_by", ["policy", "git", "git, afterwards"])
@pytest.mark.sample("policy", "afterwards")
def test_commits_are_signed_off_where_that_is_asked_for(project, asked_by):
    project.repo.git("config", "user.name", "Ada")
    project.repo.git("config", "user.email", "ada@example.com")
    project.repo.git("config", "format.signOff", str(asked_by == "git"))
    project.policy(signoff=asked_by == "policy")
    project.run(*TWO)
    project.repo.git("config", "format.signOff", str(asked_by != "policy"))

    project.post("land")

    assert project.repo.git("log", "--format=%(trailers)", "main").count(SIGNED) == 2


def test_a_subject_is_the_title_as_the_plan_gives_it(project):
    title = "#12 fix(api)!: keep «this» as it is" + ", at length" * 12
    project.run(task("a", title=title))
    project.repo.commit({"mine": "x"}, "Mine")

    project.post("land")

    assert subjects(project) == ["Mine", title]
    assert "Signed-off-by" not in project.repo.git("log", "main")


def test_evidence_that_only_the_owner_can_give_is_asked_for_again(project):
    project.run(task("a"), acceptance=[{"id": "G1", "text": "It looks right", "lane": "manual-ui"}])
    seen = {"id": "G1", "status": "passed", "evidence": "Seen", "evidence_lane": "manual-ui"}
    project.post("acceptance/set", **seen)
    project.wait()
    mine = project.repo.commit({"mine": "x"})

    project.ctl("land", status=2)

    assert (project.reasons(), head(project)) == (["evidence-needed"], mine)
    project.post("acceptance/set", **seen)
    project.wait()
    assert project.post("land")["state"] == "LANDED"
