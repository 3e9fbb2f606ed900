import json

import pytest
from structlog.testing import capture_logs

from agentflowd.core.common import Refusal
from agentflowd.core.model.facts import Notice
from agentflowd.host.notify import notify, notify_settings
from tests.host.helpers import alive, lines, script, soon

pytestmark = pytest.mark.anyio

NOTICE = Notice(
    key="r/R1",
    kind="request",
    root="retry-fix",
    title="--help $(touch planted)",
    body='<!channel> café "a\\n" & `id`',
)


@pytest.fixture
def configure(owner_home):
    def write(**settings):
        text = "".join(f"{key} = {json.dumps(value)}\n" for key, value in settings.items())
        (owner_home / ".config/agentflow/notify.toml").write_text(text)

    return write


async def test_webhook_gets_the_notice_as_json(configure, webhook):
    configure(webhook=webhook.url)
    await notify(NOTICE)
    assert [json.loads(post.body) for post in webhook.posts] == [NOTICE.model_dump()]


async def test_slack_text_cannot_mention_anyone(configure, webhook):
    configure(webhook=webhook.url, webhook_format="slack")
    await notify(NOTICE)
    assert "&lt;!channel&gt; café" in json.loads(webhook.posts[0].body)["text"]


async def test_text_webhook_is_bounded_and_free_of_control_codes(owner_home, webhook):
    (owner_home / ".config/agentflow/notify.toml").write_text(
        f'\ufeffwebhook = "{webhook.url}"\r\nwebhook_format = "text"\r\n'
        'webhook_headers = { Authorization = "Bearer t" }\r\n'
    )
    await notify(NOTICE.model_copy(update={"title": "a\nb", "body": "\x1b[2J\0" + "x" * 10**6}))
    [post] = webhook.posts
    assert post.body == "retry-fix: a b\n\ufffd[2J\ufffd" + "x" * 1995 + "…"
    assert post.headers["Authorization"] == "Bearer t"


@pytest.mark.parametrize(("status", "posts"), [(503, 2), (500, 1), (404, 1)])
async def test_webhook_is_repeated_only_when_surely_not_taken(configure, webhook, status, posts):
    configure(webhook=webhook.url)
    webhook.statuses.append(status)
    with capture_logs() as logged:
        await notify(NOTICE)
    assert len(webhook.posts) == posts
    assert (f"answered {status}" in str(logged)) == (posts == 1)
    assert "s3cret" not in str(logged)


async def test_kinds_that_the_owner_left_out_are_not_sent(configure, webhook):
    configure(webhook=webhook.url, on=["completion"])
    await notify(NOTICE)
    assert webhook.posts == []


async def test_command_gets_the_notice_as_data(configure, owner_home):
    script(owner_home / "tell", 'cat >stdin; printf %s "$AGENTFLOW_NOTICE_TITLE" >title')
    configure(command=["~/tell"])
    await notify(NOTICE)
    assert json.loads((owner_home / "stdin").read_text()) == NOTICE.model_dump()
    assert (owner_home / "title").read_text() == NOTICE.title
    assert not (owner_home / "planted").exists()


async def test_hanging_command_is_ended_with_its_children(configure, owner_home):
    script(owner_home / "tell", "sleep 600 & echo $! >child; wait")
    configure(command=["~/tell"], timeout=3.5)
    with capture_logs() as logged:
        await notify(NOTICE)
    assert logged[0]["cause"] == "no answer in 3.5 s"
    await soon(lambda: not alive(lines(owner_home / "child")[0]))


async def test_one_failing_channel_does_not_stop_another(configure, owner_home, webhook):
    script(owner_home / "tell", "echo no such chat >&2; exit 7")
    configure(command=["~/tell"], desktop=True, webhook=webhook.url)
    with capture_logs() as logged:
        await notify(NOTICE)
    causes = {entry["channel"]: entry["cause"] for entry in logged}
    assert causes["command"].endswith("exited with 7: no such chat")
    assert causes["desktop"].startswith("cannot run ")
    assert len(webhook.posts) == 1


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('webhok = "s3cret"', "the nearest is 'webhook'"),
        ('webhook = "s3cret"', "webhook: .*URL"),
        ('command = "say s3cret"', "command: write a list"),
        ("desktop = yes", "line 1"),
    ],
)
async def test_bad_settings_name_the_cause_and_no_value(owner_home, text, cause):
    (owner_home / ".config/agentflow/notify.toml").write_text(text)
    with pytest.raises(Refusal, match=f"notify.toml: .*{cause}"):
        notify_settings()
    with capture_logs() as logged:
        await notify(NOTICE)
    assert len(logged) == 1
    assert "s3cret" not in str(logged)
