"""`land --pr`, on the real daemon."""

import pytest

from tests.github.plans import DEPLOYS, FIX, gate, red_until_fixed
from tests.support.daemon import task
from tests.support.github_server import Fault

BRANCH = "agentflow/goal"
EVERYTHING = {"push": True, "hosted_tests": True, "merge": True}


def test_land_readies_the_gates_draft_with_the_evidence_and_merges_only_on_order(hosted, github):
    github.ci = red_until_fixed(github)
    hosted.policy(permissions=EVERYTHING)
    row = DEPLOYS | {"text": "Tell @everyone | fixes #1 <img> `x`"}
    tip = hosted.run(task("a"), gate(triage=FIX), acceptance=[row])["tip"]
    base = github.tip("main")

    assert "ready for review" in hosted.ctl("land", "--pr")

    (pull,) = github.pulls
    assert (pull["draft"], github.tip("main")) == (False, base)
    claim = r"`` Tell @everyone \| fixes #1 <img> `x` ``"
    assert f"| G1 | {claim} | still passing | ci | hosted-runtime | {tip[:12]} |" in pull["body"]
    assert f"| ci | {github.runs[0]['head_sha'][:12]} | failed |" in pull["body"]
    assert hosted.status()["state"] == "GOAL_COMPLETE"

    github.faults.append(Fault("PUT"))
    assert "merged into main" in hosted.ctl("land", "--pr", "--merge")

    assert github.git("rev-parse", "main^2") == tip
    assert hosted.post("land/pr", merge=True)["state"] == "LANDED"
    assert len(github.seen("PUT")) == len(github.pulls) == 1
    assert hosted.repo.git("rev-parse", "main") == base


def test_each_permission_gates_its_action(hosted, github):
    hosted.policy()
    hosted.run(task("a"))
    assert "push permission" in hosted.post("land/pr", refused="not-permitted")["message"]
    hosted.policy(permissions={"push": True})
    hosted.post("land/pr", refused="not-permitted")  # An edit of the file is no approval.
    hosted.run(task("a"))
    refusal = hosted.post("land/pr", merge=True, refused="not-permitted")
    assert "merge permission" in refusal["message"]
    assert not github.requests and not github.tip(BRANCH)

    hosted.post("land/pr")

    assert github.tip(BRANCH) == hosted.status()["tip"]


@pytest.mark.thorough
def test_unproven_root_is_offered_only_in_part_and_says_so(hosted, github):
    hosted.run(task("a"), acceptance=[DEPLOYS])
    hosted.post("land/pr", refused="not-proven")
    assert not github.tip(BRANCH)

    hosted.post("land/pr", partial=True)

    assert "Not yet complete" in github.pulls[0]["body"] and "untested" in github.pulls[0]["body"]


@pytest.mark.thorough
def test_merge_waits_until_a_moved_base_is_merged_in_and_checked(hosted, github):
    hosted.policy(permissions=EVERYTHING)
    hosted.run(task("a"))
    moved = github.commit_on("main", github.tip("main"))
    assert "has moved" in hosted.post("land/pr", merge=True, refused="not-proven")["message"]
    assert github.tip("main") == moved

    hosted.repo.git("pull", "--ff-only", "origin", "main")

    assert hosted.post("land/pr", merge=True)["state"] == "LANDED"
    assert github.git("rev-parse", "main^2") == hosted.status()["tip"]


def test_a_pull_request_loses_a_commit_that_the_owner_removed_after_the_push(hosted, github):
    hosted.repo.commit({"password": "x"})
    hosted.run(task("a"))
    hosted.post("land/pr")
    hosted.repo.git("reset", "--hard", "HEAD~")

    hosted.post("land/pr")

    assert github.tip(BRANCH) == hosted.status()["tip"]
    assert not github.git("log", "--oneline", BRANCH, "--", "password")


@pytest.mark.thorough
def test_a_pull_request_is_squashed_on_order_and_only_after_a_resolution_is_seen(hosted, github):
    hosted.policy(permissions=EVERYTHING)
    hosted.run(
        task("a"), task("b", "echo b >> a.txt", writes=["a.txt"], check="grep b a.txt", needs=["a"])
    )
    hosted.post("reject", task="a")
    hosted.post("answer", id=hosted.wait()["requests"][0]["id"], text="approve")
    hosted.wait()

    assert "revert-1" in hosted.ctl("land", "--pr", "--merge", "--squash", status=2)
    assert not github.seen("PUT")
    hosted.ctl("land", "--pr", "--merge", "--squash", "--yes")

    assert github.git("rev-list", "--count", "main") == "2"


@pytest.mark.thorough
def test_a_replay_never_replaces_a_strangers_commit(hosted, github):
    hosted.run(task("a"))
    hosted.post("land/pr")
    theirs = github.commit_on(BRANCH, github.tip(BRANCH))
    hosted.repo.git("fetch", "-q", "origin")
    hosted.repo.commit({"mine": "x"})

    assert "never pushed by force" in hosted.ctl("land", "--pr", status=1)

    assert github.tip(BRANCH) == theirs


def test_push_sends_one_branch_whatever_the_remote_is_set_to(hosted, github):
    hosted.run(task("a"))
    hosted.repo.git("tag", "-a", "private", "-m", "Private", "main")
    for key in ("remote.origin.mirror", "push.followTags"):
        hosted.repo.git("config", key, "true")

    hosted.post("land/pr")

    assert github.git("for-each-ref", "--format=%(refname:short)").split() == [BRANCH, "main"]
