"""The native lane, through the client and the API."""

import json

from tests.support.daemon import task


def with_key(project, key, path, **body):
    where = {"params": {"repo": str(project.repo.path)}, "json": body}
    signed = {"authorization": f"Bearer {key}"}
    return project.daemon.http.post(f"/v1/{path}", headers=signed, **where).json()


def approved(project, name):
    """The token and the result to fill in."""
    token = project.post("native/claim", task=name)["token"]
    terms = {"provider": "codex", "base": "agentflow/goal", "decision_ref": "chat"}
    return token, project.post("native/approve", task=name, **terms)["result"]


def filled(result, head):
    passed = [{"id": "A1", "status": "passed", "evidence": "Seen"}]
    return json.dumps(result | {"head": head, "acceptance": passed})


def test_a_subagent_lands_its_commits_with_its_token_alone(project, monkeypatch):
    project.approve(task("a"))
    which = "--task", "a", "--provider", "codex"
    token = json.loads(project.ctl("native", "claim", "--task", "a", "--json"))["token"]
    brief = project.ctl("native", "approve", *which, "--base", "main", "--approval-ref", "chat")
    draft = project.repo.commit({"a.txt": "draft\n"}, on="main")
    head = project.repo.commit({"a.txt": "final\n"}, on=draft)
    file = project.folder / "result.json"
    file.write_text(filled(json.loads(brief.split("```")[-2]), head))
    monkeypatch.setitem(project.daemon.env, "AGENTFLOW_CLAIM_TOKEN", token)

    project.ctl("native", "observe", *which, "--session-id", "s1", "--state", "present")
    assert project.status()["native"][0]["visibility"] == "confirmed_native"
    assert "landed as" in project.ctl("native", "accept", "--task", "a", "--result", file)

    assert project.staged("a.txt") == "final"
    assert project.repo.git("rev-list", "--count", "main..agentflow/goal") == "1"
    events = project.events()
    replay = with_key(project, token, "native/accept", task="a", result=file.read_text())
    assert (replay["replay"], replay["landed"], replay["receipt"]["head"]) == (True, True, head)
    assert project.events() == events and token not in str(events)
    project.post("start")
    assert project.wait()["state"] == "GOAL_COMPLETE"


def test_a_token_is_good_for_its_own_claim_alone(project):
    project.approve(task("a"), task("b"))
    (token, _), (_, other) = approved(project, "a"), approved(project, "b")
    result = filled(other, project.repo.commit({"b.txt": "b\n"}, on="main"))
    seen = {"provider": "codex", "session_id": "s", "state": "present", "observer": "me"}

    for path in ("start", "waive", "native/claim", "native/approve"):
        assert with_key(project, token, path, task="a")["error"] == "no-key"
    for key in (token, "claim_guess"):
        for path, body in (("native/accept", {"result": result}), ("native/observe", seen)):
            assert with_key(project, key, path, task="b", **body)["error"] == "wrong-token"


def test_a_native_base_and_head_must_be_what_git_says(project):
    project.approve(task("a", check="grep right a.txt"), task("b", needs=["a"]))
    _, result = approved(project, "a")
    stranger = project.repo.git("commit-tree", "-m", "Unrelated", "main^{tree}")
    for head in (stranger, "0" * 40):
        project.post("native/accept", task="a", result=filled(result, head), refused="other-head")

    wrong = project.repo.commit({"a.txt": "wrong\n"}, on="main")
    sent_back = project.post("native/accept", task="a", result=filled(result, wrong))
    assert not sent_back["landed"] and "A check failed" in sent_back["account"]

    _, result = approved(project, "a")
    right = project.repo.commit({"a.txt": "right\n"}, on=wrong)
    assert project.post("native/accept", task="a", result=filled(result, right))["landed"]
    project.post("native/claim", task="b")
    for base in ("main", right):
        terms = {"provider": "codex", "base": base, "decision_ref": "chat"}
        project.post("native/approve", task="b", refused="other-base", **terms)
