"""The owner's changes of course, the audit and the native lane, on a Beads root."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.commands.test_native import filled
from tests.support.daemon import eventually


@pytest.mark.thorough
def test_a_later_audit_finds_a_bead_that_was_reopened_after_completion(beads):
    bead = beads.add("a")
    beads.start()
    beads.completes()

    beads.bd("reopen", bead)
    here = beads.bd.folder
    beads.bd.behave('touch "$here/asked"; until [ -e "$here/go" ]; do sleep 0.02; done')

    with ThreadPoolExecutor() as pool:
        audited = pool.submit(beads.project.ctl, "audit", status=2)
        eventually((here / "asked").exists)
        beads.project.post("rotate")  # The journal moves on during the listing.
        (here / "go").touch()

    assert "reopened-by-hand" in audited.result()
    assert beads.project.status()["completion_audit"]["blocking"] == ["a"]
    beads.bd("close", bead)
    journal = beads.project.events()
    assert beads.project.get("audit").json()["status"] == "complete"
    assert beads.project.events() == journal
    assert beads.project.status()["completion_audit"]["status"] == "complete"
    beads.bd.behave("exit 1")
    assert "unavailable" in beads.project.ctl("audit", status=2)


@pytest.mark.thorough
def test_a_sync_and_a_rejection_reopen_the_root_and_are_told_in_beads(beads):
    project, bd = beads.project, beads.bd
    first, _ = beads.add("a"), beads.add("b")
    beads.start()
    beads.completes()
    project.repo.commit({"later.txt": "later"})

    assert "now builds on main" in project.post("sync")["message"]
    assert "a is out" in project.post("reject", task="a", reason="Wrong idea")["message"]

    tip = beads.completes()["tip"]
    assert project.staged(root=beads.root)[-3:] == ["README.md", "b.txt", "later.txt"]
    assert bd.show(first)["close_reason"].startswith("Rejected")
    assert tip in bd.show(beads.root)["close_reason"]
    project.post("land")
    assert project.post("clean")["retired"] == [beads.root]


@pytest.mark.thorough
def test_each_native_claim_has_its_own_actor_and_an_accepted_one_closes_the_bead(beads):
    project, bd, bead = beads.project, beads.bd, beads.add("a")
    beads.approved()
    project.post("native/claim", task="a", actor="helper")
    earlier = bd.show(bead)["assignee"]
    project.post("cancel", task="a")
    project.post("native/claim", task="a", actor="helper")
    assert bd.show(bead)["assignee"] not in (earlier, "")
    terms = {"provider": "codex", "base": "main", "decision_ref": "chat"}
    blank = project.post("native/approve", task="a", **terms)["result"]
    (project.repo.path / ".gitignore").unlink(missing_ok=True)  # `bd init` wrote it.
    head = project.repo.commit({"a.txt": "a\n"}, on="main")

    assert project.post("native/accept", task="a", result=filled(blank, head))["landed"]

    assert bd.show(bead)["status"] == "closed"
    assert any(head in text for text in bd.comments(bead))
    project.post("start")
    beads.completes()


@pytest.mark.thorough
def test_a_native_claim_that_bd_does_not_confirm_is_refused_and_can_be_made_again(beads):
    beads.add("a")
    beads.approved()
    beads.bd.behave('case "$*" in *--claim*) echo broken; exit 1;; esac')
    assert "broken" in beads.project.post("native/claim", task="a", refused="claim-lost")["message"]
    beads.bd.behave()
    assert beads.project.post("native/claim", task="a")["token"]
