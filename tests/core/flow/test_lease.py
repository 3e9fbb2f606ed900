"""One controller per root."""

import json
import shutil
import subprocess
import sys
from contextlib import suppress

import psutil
import pytest

from agentflowd.core.common import Refusal
from agentflowd.core.flow import lease, phases
from agentflowd.store.ledger import DiskLedger
from agentflowd.supervisor.writer import Writer
from tests.support.daemon import eventually, scratch_daemon, task

WAITS = "echo $ATTEMPT >> a.txt; signal up$ATTEMPT; await go"


def root_folder(daemon):
    [folder] = (daemon.home / "state" / "roots").iterdir()
    return folder


def test_a_second_daemon_with_the_same_home_is_refused(project):
    env = project.daemon.env | {"TMPDIR": "/var/tmp", "XDG_RUNTIME_DIR": "/var/tmp"}

    second = subprocess.run([sys.executable, "-m", "agentflowd"], env=env, capture_output=True)

    assert second.returncode == 1 and b"already running" in second.stderr
    assert project.daemon.answers()


def test_a_daemon_with_another_home_is_refused_until_the_state_moves_and_it_takes_over(own_project):
    project, first = own_project, own_project.daemon
    project.start(task("a", WAITS))
    project.signalled("up1")
    with scratch_daemon() as second:
        project.daemon = second
        assert str(first.home) in project.approve(task("a"), refused="leased")["message"]
        shutil.copytree(first.home / "state" / "roots", second.home / "state" / "roots")
        project.post("takeover", refused="leased")
        first.kill()
        project.post("recheck", refused="leased")

        project.ctl("takeover")

        project.signalled("up2")
        eventually(lambda: not [p for p in first.workers() if "worker.py" in str(p.info)])
        project.signal("go")
        status = project.wait()
        assert (status["state"], status["budget"]["launches"]) == ("GOAL_COMPLETE", 2)
        assert project.staged("a.txt") == "1\n2"
        project.daemon = first
        first.start()
        assert project.reasons() == ["leased"]


def test_a_restart_rotates_the_proof_and_the_epoch_and_keeps_the_continuity(own_project):
    own_project.approve(task("a"))

    own_project.daemon.restart()

    before, after = (event["data"] for event in own_project.events("leased"))
    assert (before["new_epoch"], after["new_epoch"]) == (1, 2)
    assert before["proof_digest"] != after["proof_digest"]
    assert before["continuity"] == after["continuity"]


def test_without_the_proof_only_a_takeover_goes_on_and_it_saves_the_old_worker(own_project):
    project = own_project
    project.start(task("a", WAITS))
    project.signalled("up1")
    project.daemon.kill()
    (root_folder(project.daemon) / "resume.key").unlink()
    project.daemon.start()
    assert project.reasons() == ["no-proof"]
    project.post("pause", refused="no-proof")

    project.ctl("takeover")

    project.signalled("up2"), project.signal("go")
    status = project.wait()
    assert (status["state"], status["budget"]) == ("GOAL_COMPLETE", {"launches": 2, "cap": 2})
    assert project.staged("a.txt") == "1\n2"
    assert len({event["data"]["continuity"] for event in project.events("leased")}) == 2


@pytest.fixture
async def stored(project):
    """A running root as its journal has it, with its resume record."""
    project.start(task("a", WAITS))
    project.signalled("up1")
    [folder] = [
        path.parent
        for path in (project.daemon.home / "state" / "roots").glob("*/root.json")
        if project.repo.git_dir in path.read_text()
    ]
    ledger = DiskLedger(shutil.copytree(folder, project.folder / "copy"))
    root, _ = await ledger.load()
    return root, ledger


@pytest.mark.anyio
async def test_a_resume_is_refused_for_each_of_its_own_reasons(stored):
    root, ledger = stored
    [held] = await ledger.resumes()

    def reason(controller=root.controller, **changes):
        with pytest.raises(Refusal) as refused:
            lease.check_resume(root, held.model_copy(update=changes), controller)
        return refused.value.reason

    lease.check_resume(root, held, root.controller)
    assert reason("elsewhere") == reason(continuity="other") == "other-controller"
    assert reason(epoch=root.epoch + 1) == "future-epoch"
    assert reason(epoch=root.epoch - 1) == reason(proof="a guess") == "wrong-proof"
    root.tasks["a"].generation += 1
    assert reason() == "changed-claim"


@pytest.mark.anyio
@pytest.mark.parametrize("epoch", ["1", 1.5, 0, None])
@pytest.mark.sample("None")
async def test_a_malformed_epoch_is_no_proof(stored, project, epoch):
    _, ledger = stored
    path = project.folder / "copy" / "resume.key"
    path.write_text(json.dumps([json.loads(path.read_text())[0] | {"epoch": epoch}]))

    with pytest.raises(Refusal, match="malformed"):
        await ledger.resumes()


def test_the_proof_and_the_owner_key_appear_nowhere_else(own_project):
    project, daemon = own_project, own_project.daemon
    project.start(task("a", f'(env; cat "$HANDOFF" "$AGENTFLOW_CONTRACT") | signal seen; {WAITS}'))
    project.signalled("up1")
    proof = json.loads((root_folder(daemon) / "resume.key").read_text())[0]["proof"]

    shown = [
        project.signalled("seen"),
        daemon.log,
        project.get("status").text,
        str(project.events()),
    ]
    for process in [psutil.Process(daemon.process.pid), *daemon.workers()]:
        with suppress(psutil.NoSuchProcess):
            shown += [str(process.cmdline()), str(process.environ())]
    others = (p for p in daemon.home.rglob("*") if p.is_file() and p.suffix != ".key")
    shown += [path.read_text(errors="replace") for path in others]

    assert not [text for text in shown if proof in text or daemon.key in text]


def test_every_call_that_changes_something_needs_the_owner_key(project):
    paths = project.daemon.http.get("/openapi.json").json()["paths"]
    changing = [path for path, methods in paths.items() if "post" in methods]

    for headers in ({}, {"authorization": "Bearer guess"}):
        statuses = {
            project.daemon.http.post(path, headers=headers).status_code for path in changing
        }
        assert statuses == {401}
    assert {"/v1/approve", "/v1/shutdown"} <= set(changing)


def test_a_malformed_request_gets_a_message(project):
    project.approve(task("a"))
    signed = {"authorization": f"Bearer {project.daemon.key}", "content-type": "application/json"}
    where = {"repo": str(project.repo.path)}

    reply = project.daemon.http.post("/v1/retry", params=where, headers=signed, content="{oops")

    assert (reply.status_code, reply.json()["error"]) == (422, "bad-request")
    assert "task: Field required" in project.post("retry", refused="bad-request")["message"]
    assert "no task 'b'" in project.post("retry", task="b", refused="unknown-task")["message"]


@pytest.mark.anyio
async def test_an_older_epoch_can_commit_nothing(stored):
    root, ledger = stored
    writer = Writer(root, 0, ledger, lock=None, clock=None, wake=None)

    with pytest.raises(Refusal) as refused:
        await writer.commit(phases.pause, root.epoch - 1)

    assert (refused.value.reason, root.phase) == ("stale-epoch", "RUNNING")
