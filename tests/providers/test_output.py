"""Output that the real CLIs cannot be made to give on demand."""

import json
import os

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from agentflowd.core.model import Route
from agentflowd.providers import provider
from agentflowd.providers.base import Observed
from agentflowd.providers.output import json_in
from tests.providers.bench import folders_in, job_for


@pytest.fixture
def folders(tmp_path):
    return folders_in(tmp_path, tmp_path)


def observe(name, folders, *events, ending="exited"):
    lines = [e if isinstance(e, bytes) else json.dumps(e).encode() for e in events]
    job = job_for(Route(provider=name, model="model-1", effort="low"))
    return provider(name).observe(job, folders, lines, ending=ending, now=1e9)


@pytest.mark.parametrize(
    "message",
    [
        '{"a": "```"}',
        'Done.\n\n```json\n{"a": "```"}\n```\nSee {above}.',
        'I ran\r\n```sh\r\nf() { :; }\r\n```\r\n```\r\n{"a": "```"}\r\n```\r\n',
        'The result: {"a": "```"} Thanks!',
    ],
)
def test_answer_is_found_among_prose(message):
    assert json.loads(json_in(message)) == {"a": "```"}


@pytest.mark.parametrize("message", ["", "Done.", "[1]", '{"cut": ', "{" * 100_000])
def test_message_without_an_object_is_no_answer(message):
    assert json_in(message) is None


def test_damaged_lines_do_not_hide_the_answer(folders):
    answer = {"type": "result", "structured_output": {"task": "é"}}

    observed = observe("claude", folders, b'{"type":"assis', b"\xff\xfe\n", b"[" * 99999, answer)

    assert json.loads(observed.answer) == {"task": "é"}


def test_codex_message_is_no_answer_until_the_turn_completes(folders):
    message = {"type": "item.completed", "item": {"type": "agent_message", "text": '{"a": 1}'}}

    assert observe("codex", folders, message, ending="stopped").answer is None


def test_timeout_is_an_outage_only_when_the_server_was_failing(folders):
    reply = {"type": "assistant", "message": {"model": "model-1"}}
    retry = {"type": "system", "subtype": "api_retry", "error": "unknown"}

    assert observe("claude", folders, ending="timed-out").trouble.kind == "outage"
    assert observe("claude", folders, reply, retry, ending="timed-out").trouble.kind == "outage"
    assert observe("claude", folders, retry, reply, ending="timed-out").trouble is None
    assert observe("claude", folders, reply, retry, ending="stopped").trouble is None


@pytest.mark.parametrize(
    ("message", "kind"),
    [
        (
            "Your access token could not be refreshed because your refresh token was revoked.",
            "login",
        ),
        ("exceeded retry limit, last status: 429 Too Many Requests", "usage-limit"),
        ("unexpected status 503 Service Unavailable: no upstream", "outage"),
        ("Codex ran out of room in the model's context window.", None),
    ],
)
def test_codex_prose_is_classified(folders, message, kind):
    trouble = observe(
        "codex", folders, {"type": "turn.failed", "error": {"message": message}}
    ).trouble

    assert (trouble and trouble.kind) == kind


@pytest.mark.parametrize(
    ("line", "kind"),
    [
        (b"Error: No authentication information found.", "login"),
        (b"Error: Authentication failed", "login"),
        (b"Error: Failed to load models", "outage"),
        (b'Error: Model "gpt-5.4" from --model flag is not available.', "unknown-model"),
    ],
)
def test_copilot_giving_up_before_its_first_event_is_classified(folders, line, kind):
    assert observe("copilot", folders, line, b"To resolve this:").trouble.kind == kind


def test_copilot_usage_file_that_is_a_fifo_is_ignored(folders):
    job = job_for(Route(provider="copilot", model="gpt-5.4", effort="low"))
    argv = provider("copilot").launch(job, folders, {"PATH": ""}).argv
    os.mkfifo(next(word.partition("=")[2] for word in argv if word.startswith("--usage")))

    assert provider("copilot").observe(job, folders, [], ending="exited", now=0).usage is None


def test_command_output_is_only_text(folders):
    failure = {"type": "turn.failed", "error": {"message": "unexpected status 500"}}

    assert observe("command", folders, failure, ending="silent") == Observed()
    assert provider("command").render(b"caf\xc3\n") == "caf\N{REPLACEMENT CHARACTER}"


TYPES = "assistant user result system item.completed turn.completed turn.failed error "
TYPES += "assistant.message session.error tool.execution_start model.call_failure rate_limit_event"
KEYS = "message content error item data usage text model modelUsage total_cost_usd errors changes"
values = st.recursive(
    st.none() | st.integers() | st.sampled_from(["", "rate_limit", "\ud800", "{}"]),
    lambda inner: (
        st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(KEYS.split()), inner)
    ),
    max_leaves=6,
)
events = st.builds(
    lambda kind, rest: rest | {"type": kind},
    st.sampled_from(TYPES.split()),
    st.dictionaries(st.sampled_from(KEYS.split()), values, max_size=4),
)


@settings(suppress_health_check=list(HealthCheck))
@given(events=st.lists(events, max_size=4))
def test_events_of_any_shape_give_no_answer_and_no_crash(folders, name, events):
    assert observe(name, folders, *events).answer is None
    for event in events:
        assert isinstance(provider(name).render(json.dumps(event).encode()), str | None)
