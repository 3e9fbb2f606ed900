"""Tells the owner of a request, a halt or a completion: desktop, webhook or command."""

import html
import json
import os
import shutil
import signal
import subprocess
import sys
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from typing import Annotated, Any, Literal

import anyio
import anyio.to_thread
import structlog
from pydantic import AnyHttpUrl, Field, StringConstraints

from agentflowd.core.common import Refusal, Value, digest, one_line, plain
from agentflowd.core.model.facts import Notice, NoticeKind
from agentflowd.core.model.field_types import Duration
from agentflowd.host.settings import read_settings

log = structlog.get_logger()

_LONGEST_BODY = 2000
_RETRY_SECONDS = (0.5, 2, 8)
_DESKTOP_PROGRAM = "osascript" if sys.platform == "darwin" else "notify-send"

HeaderText = Annotated[str, StringConstraints(strip_whitespace=True, pattern=r"^[ -~]+$")]


class NotifySettings(Value):
    on: tuple[NoticeKind, ...] = ("request", "halt", "completion")
    desktop: bool = False
    webhook: AnyHttpUrl | None = None
    webhook_format: Literal["json", "slack", "text"] = "json"
    webhook_headers: dict[HeaderText, HeaderText] = Field(default_factory=dict)
    command: tuple[str, ...] = ()
    timeout: Annotated[Duration, Field(le=300)] = 20


def notify_settings() -> NotifySettings:
    """Read for each notice, so that a change needs no restart."""
    return read_settings(NotifySettings, "notify")


class _Undelivered(Exception):
    """The message is safe to log."""


Channel = Callable[[Notice, NotifySettings], Awaitable[None]]


async def notify(notice: Notice) -> None:
    """Bounded in time, and never raises: a failing notifier blocks nothing."""
    try:
        settings = await anyio.to_thread.run_sync(notify_settings)
    except Refusal as refusal:
        log.warning("notification not sent", root=notice.root, cause=refusal.message)
        return
    if notice.kind in settings.on:
        for channel, cause in (await deliver(notice, settings)).items():
            log.warning("notification not sent", root=notice.root, channel=channel, cause=cause)


def channels(settings: NotifySettings) -> dict[str, Channel]:
    every: dict[str, Channel] = {"desktop": _desktop, "webhook": _webhook, "command": _command}
    return {name: channel for name, channel in every.items() if getattr(settings, name)}


async def deliver(notice: Notice, settings: NotifySettings) -> dict[str, str]:
    """Send on all channels at once. Gives the cause for each that failed."""
    body = plain(notice.body[:_LONGEST_BODY])
    if len(notice.body) > _LONGEST_BODY:
        body += "…"
    notice = notice.model_copy(update={"title": one_line(notice.title, 200), "body": body})
    failures = {}

    async def send(name: str, channel: Channel) -> None:
        try:
            with anyio.fail_after(settings.timeout):
                await channel(notice, settings)
        except TimeoutError:
            failures[name] = f"no answer in {settings.timeout:g} s"
        except _Undelivered as error:
            failures[name] = str(error)
        except Exception as error:
            failures[name] = type(error).__name__  # Its text may quote the URL or a header.

    await anyio.gather(*(send(name, channel) for name, channel in channels(settings).items()))
    return failures


def missing_programs(settings: NotifySettings) -> dict[str, str]:
    """The channels that cannot work, with the cause."""
    programs = {"desktop": _DESKTOP_PROGRAM} if settings.desktop else {}
    if settings.command:
        programs["command"] = os.path.expanduser(settings.command[0])
    return {
        name: f"{program} is not a program that the daemon can find"
        for name, program in programs.items()
        if not shutil.which(program)
    }


def _heading(notice: Notice) -> str:
    return f"{notice.root}: {notice.title}"


async def _desktop(notice: Notice, _: NotifySettings) -> None:
    if sys.platform == "darwin":
        script = "on run {heading, msg}\ndisplay notification msg with title heading\nend run"
        await _run([_DESKTOP_PROGRAM, "-e", script, "--", _heading(notice), notice.body])
    else:
        # The body may hold markup, and notify-send expands backslashes in it.
        body = html.escape(notice.body, quote=False).replace("\\", "\\\\")
        await _run([_DESKTOP_PROGRAM, "--app-name=agentflow", "--", _heading(notice), body])


async def _command(notice: Notice, settings: NotifySettings) -> None:
    fields = notice.model_dump()
    variables = {f"AGENTFLOW_NOTICE_{name.upper()}": value for name, value in fields.items()}
    program, *arguments = settings.command
    await _run([os.path.expanduser(program), *arguments], json.dumps(fields) + "\n", **variables)


async def _run(command: Sequence[str], stdin: str = "", **variables: str) -> None:
    try:
        process = await anyio.open_process(
            command,
            stdout=subprocess.DEVNULL,
            cwd=os.path.expanduser("~"),
            env=os.environ | variables,
            start_new_session=True,
        )
    except OSError as error:
        raise _Undelivered(f"cannot run {command[0]}: {error.strerror}") from None
    said = b""

    async def talk() -> None:
        nonlocal said
        assert process.stdin and process.stderr
        with suppress(anyio.BrokenResourceError, anyio.ClosedResourceError):  # It need not read.
            await process.stdin.send(stdin.encode())
            await process.stdin.aclose()
        async for chunk in process.stderr:
            said = (said + chunk)[-300:]

    async with process, anyio.create_task_group() as talking:
        talking.start_soon(talk)
        try:
            status = await process.wait()
        except anyio.get_cancelled_exc_class():
            with suppress(OSError):
                os.killpg(process.pid, signal.SIGKILL)
            raise
        # A child that it left behind may hold the pipe open.
        talking.cancel_scope.deadline = anyio.current_time() + 0.2
    if status:
        words = one_line(said.decode(errors="replace"), 300)
        raise _Undelivered(f"{command[0]} exited with {status}: {words}".removesuffix(": "))


def _payload(notice: Notice, form: str) -> dict[str, Any]:
    text = f"{_heading(notice)}\n{notice.body}"
    if form == "text":
        return {"content": text}
    if form == "slack":
        # Slack reads <…> as a link or a mention.
        return {"json": {"text": html.escape(text, quote=False), "mrkdwn": False}}
    return {"json": notice.model_dump()}


async def _webhook(notice: Notice, settings: NotifySettings) -> None:
    def make_client() -> "httpx.AsyncClient":
        import httpx

        return httpx.AsyncClient(headers=settings.webhook_headers, timeout=None)

    # The import and the certificates take too long for the event loop.
    client = await anyio.to_thread.run_sync(make_client)
    import httpx

    request = client.build_request(
        "POST",
        str(settings.webhook),
        headers={"Idempotency-Key": digest(notice.key)},
        **_payload(notice, settings.webhook_format),
    )
    async with client:
        # Sent again only where it surely was not taken, so that it never arrives twice.
        for pause in (0, *_RETRY_SECONDS):
            await anyio.sleep(pause)
            try:
                response = await client.send(request, stream=True)
            except httpx.ConnectError as error:
                cause = f"cannot connect to {request.url.host}: {error}"
                continue
            await response.aclose()
            if response.is_success:
                return
            cause = f"{request.url.host} answered {response.status_code}"
            if response.status_code not in (429, 503):
                break
    raise _Undelivered(cause)
