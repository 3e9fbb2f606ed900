"""Whatever a worker leaves in its inbox is a result or a refusal, and can be journaled."""

import json

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from agentflowd.core.common import Refusal
from agentflowd.core.launch import result_validation
from agentflowd.core.model import worker_result
from agentflowd.core.model.records import Report

VALID = {
    "schema": worker_result.SCHEMA,
    "task": "a",
    "contractDigest": "sha256:0",
    "outcome": "completed",
    "summary": "Done",
    "question": "None",
    "acceptance": [{"id": "A1", "status": "passed", "evidence": "Seen", "lane": "static"}],
    "changedFiles": ["a.txt"],
    "remainingRisks": ["Few"],
    "verdict": "approve",
    "reviewedCommit": "0" * 40,
    "findings": [{"text": "Odd", "file": "a.txt", "line": 1, "reproduce": "false"}],
}
any_text = st.text(st.characters(exclude_categories=()))  # Lone surrogates too.
any_json = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | any_text,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(any_text, inner, max_size=3),
    max_leaves=8,
)


def places(value, path=()):
    yield path
    if isinstance(value, dict | list):
        for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
            yield from places(inner, (*path, key))


def replaced(value, path, new):
    if not path:
        return new
    copy = value.copy()
    copy[path[0]] = replaced(value[path[0]], path[1:], new)
    return copy


def take_in(content):
    """As the daemon does: parse it, and encode for the journal whatever is kept of it."""
    try:
        report = result_validation.parse(content).report
    except Refusal as refusal:
        assert refusal.reason in ("malformed", "too-deep", "oversized", "secret")
        assert refusal.message.encode().startswith(b"result.json ")
    else:
        assert Report.model_validate_json(report.model_dump_json()) == report


@given(st.binary())
@example(b"[" * 100_000)
@example(b"9" * 5000)
@example(b"\xff\xfe\x00\xd8")
@example(json.dumps(VALID).replace('"line": 1', '"line": ' + "9" * 4000).encode())
def test_any_bytes_are_a_result_or_a_refusal(content):
    take_in(content)


@given(any_json)
def test_any_value_in_any_place_is_a_result_or_a_refusal(value):
    for path in places(VALID):
        take_in(json.dumps(replaced(VALID, path, value)).encode())


def test_a_result_cut_at_any_byte_is_refused():
    whole = json.dumps(VALID).encode()
    assert result_validation.parse(whole).outcome == "completed"

    for length in range(len(whole)):
        with pytest.raises(Refusal):
            result_validation.parse(whole[:length])


@given(st.permutations(list(VALID)), st.sampled_from([None, 0, 4]), any_json)
def test_order_layout_and_unknown_keys_change_nothing(order, indent, extra):
    document = {key: VALID[key] for key in order} | {"unknown": extra}

    found = result_validation.parse(json.dumps(document, indent=indent).encode())

    assert found == result_validation.parse(json.dumps(VALID).encode())


@given(st.sampled_from(list(VALID)), any_json)
def test_a_key_given_twice_is_refused_whichever_would_win(key, value):
    twice = json.dumps(VALID)[:-1] + f', "{key}": {json.dumps(value)}}}'

    with pytest.raises(Refusal, match="twice"):
        result_validation.parse(twice.encode())


@given(st.sampled_from(list(places(VALID))), st.sampled_from([" ", "\n", "\t", "\r", "=", "\x1b"]))
def test_a_token_is_refused_wherever_it_stands(path, before):
    document = replaced(VALID, path, f"see{before}ghp_" + "a" * 36)

    with pytest.raises(Refusal) as caught:
        result_validation.parse(json.dumps(document).replace("ghp_", "\\u0067hp_").encode())

    assert caught.value.reason == "secret"
