"""A worker cannot forge a result."""

import json

import pytest

from agentflowd.core.common import Refusal
from agentflowd.core.launch import result_validation
from agentflowd.core.model import worker_result
from agentflowd.core.model.facts import MAX_RESULT_BYTES
from tests.simulation import by_hand
from tests.support.daemon import task
from tests.support.model_server import passing_result

RESULT = '"$AGENTFLOW_INBOX/result.json"'
CONTRACT = """$(grep -o '"contractDigest": "[^"]*' "$AGENTFLOW_CONTRACT" | cut -d'"' -f4)"""
VALID = {"schema": worker_result.SCHEMA, "task": "a", "contractDigest": "x", "outcome": "completed"}


def row(name="A1", status="passed", evidence="Seen"):
    return {"id": name, "status": status, "evidence": evidence}


def answers(**keys):
    return f"answer '{json.dumps(keys)}'"


def refusals(project):
    return [event["data"]["refusal"] for event in project.events("launch-ended")]


@pytest.mark.parametrize(
    ("forgery", "reason"),
    [
        (answers(task="b"), "other-task"),
        (answers(contractDigest="sha256:" + "0" * 64), "changed-contract"),
        (answers(acceptance=[row(), row("A2")]), "unknown-row"),
        (answers(acceptance=[]), "missing-row"),
        (answers(acceptance=[row(), row()]), "repeated-row"),
        (answers(acceptance=[row(status="failed")]), "contradictory-row"),
        (
            answers(acceptance=[row(status="failed")], verdict="changes-requested"),
            "contradictory-row",
        ),
        (answers(acceptance=[row(evidence=" \t")]), "empty-evidence"),
        (answers(summary="ghp_" + "a" * 36), "secret"),
        (answers(outcome="blocked"), "malformed"),
        (f"echo DONE > {RESULT}", "malformed"),
        (f"head -c {MAX_RESULT_BYTES + 1} /dev/zero > {RESULT}", "oversized"),
        (f'ln -s "$AGENTFLOW_CONTRACT" {RESULT}', "symlink"),
        (f"mkfifo {RESULT}", "not-a-file"),
    ],
    ids=lambda value: value if len(value) < 20 else "",
)
def test_an_invalid_result_is_a_request_at_once_with_the_work_kept(project, forgery, reason):
    status = project.run(task("a", f"echo work > a.txt; {forgery}"))

    assert refusals(project) == [reason]
    assert (project.reasons(), status["budget"]["launches"]) == (["invalid-result"], 1)
    assert project.repo.show("refs/agentflow/goal/a/L1", "a.txt") == "work"
    assert "a.txt" not in project.staged()


def answering_the_first_contract(first):
    return f"""echo $ATTEMPT > a.txt
    if [ $ATTEMPT = 1 ]; then echo {CONTRACT} | signal contract; {first}
    else answer "{{\\"contractDigest\\": \\"$(cat $SIGNALS/contract)\\"}}"; fi"""


def test_a_replayed_result_is_refused(project):
    project.run(task("a", answering_the_first_contract(":"), check="grep 2 a.txt"))

    assert refusals(project) == [None, "replay"]
    assert "a.txt" not in project.staged()


def test_a_result_from_an_earlier_claim_of_the_same_worker_is_refused(project):
    project.start(task("a", answering_the_first_contract("await never")))
    project.signalled("contract")
    project.post("cancel", task="a")

    project.post("retry", task="a")

    project.wait()
    assert refusals(project) == [None, "earlier-claim"]


def test_a_result_from_before_a_takeover_is_refused(project):
    project.start(task("a", answering_the_first_contract("await never")))
    project.signalled("contract")

    project.ctl("takeover")

    project.wait()
    assert refusals(project) == [None, "earlier-incarnation"]


def test_a_result_that_holds_a_passed_variable_is_refused_and_the_value_is_kept_nowhere(
    own_project,
):
    project, secret = own_project, "correct-horse-battery"
    project.daemon.env["TOKEN"] = secret
    project.policy(sandbox={"env": ["TOKEN"]})

    project.run(task("a", 'echo $TOKEN; echo > a.txt; answer "{\\"summary\\": \\"$TOKEN\\"}"'))

    assert refusals(project) == ["secret"]
    kept = [path for path in (project.daemon.home / "state").rglob("*") if path.is_file()]
    assert not [path for path in kept if secret.encode() in path.read_bytes()]


def reason_for(content):
    with pytest.raises(Refusal) as refused:
        result_validation.parse(content)
    return refused.value.reason


def test_the_size_limit_is_exact():
    content = json.dumps(VALID).encode().ljust(MAX_RESULT_BYTES)

    assert result_validation.parse(content).task == "a"
    assert reason_for(content + b" ") == "oversized"


def test_the_depth_limit_is_exact():
    def nested(depth):
        return (json.dumps(VALID)[:-1] + ', "x": ' + "[" * depth + "]" * depth + "}").encode()

    assert result_validation.parse(nested(result_validation.MAX_DEPTH - 1)).task == "a"
    assert reason_for(nested(result_validation.MAX_DEPTH)) == "too-deep"
    assert reason_for(nested(100_000)) == "too-deep"


def test_a_refusal_quotes_only_a_little_of_the_result():
    run = by_hand.ByHand(by_hand.task("a"))

    run.finish("a", task="x" * 100_000)

    assert "other-task" in run.request.message and len(run.request.message) < 2000


def test_json_that_is_no_object_is_called_so():
    with pytest.raises(Refusal, match="is not a JSON object"):
        result_validation.parse(b"[]")


def test_a_key_given_twice_is_ambiguous():
    assert reason_for(json.dumps(VALID)[:-1].encode() + b', "outcome": "failed"}') == "malformed"


def test_a_secret_is_found_behind_json_escapes():
    escaped = json.dumps(VALID | {"summary": "AKIA" + "A" * 16}).replace("AKIA", "\\u0041KIA")

    assert reason_for(escaped.encode()) == "secret"


def test_a_secret_is_found_after_a_tab():
    assert reason_for(json.dumps(VALID | {"summary": "key:\tghp_" + "a" * 36}).encode()) == "secret"


def test_a_workers_words_stay_text_in_the_terminal_and_out_of_commits(project):
    hostile = "\\u001b]0;owned\\u0007 $(touch pwned) \\u202e"
    asks = f"""answer '{{"outcome": "blocked", "question": "{hostile}"}}'"""
    says = f"""echo > b.txt; answer '{{"summary": "{hostile}"}}'"""
    prints = "printf '\\033[2J' | tee a.txt"

    project.run(task("a", f"{prints}; {asks}"), task("b", says))

    for command in (["status"], ["requests"], ["events"], ["logs", "a"], ["diff", "a"]):
        assert not set(project.ctl(*command)) & set("\x1b\x07\u202e")
    assert "pwned" not in project.repo.git("log", "agentflow/goal")


def test_a_result_saved_on_windows_is_the_same_result():
    result = passing_result({"task": "a", "contractDigest": "d"}) | {"summary": "Déjà vu"}
    saved = json.dumps(result | {"task": " a "}, indent=1, ensure_ascii=False).replace("\n", "\r\n")

    assert result_validation.parse(saved.encode("utf-8-sig")) == result_validation.parse(
        json.dumps(result).encode()
    )
