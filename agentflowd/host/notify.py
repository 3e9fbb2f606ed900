"""Tells the owner of a request, a halt or a completion: desktop, webhook or command."""

import html
import json
import os
import re
import signal
import subprocess
import sys
import tempfile
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from typing import Any

import anyio
import anyio.to_thread
import structlog

from agentflowd.core.base import Refusal, digest
from agentflowd.core.facts import Notice
from agentflowd.host.notify_settings import NotifySettings, read_settings

log = structlog.get_logger()

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")
_RETRY_SECONDS = (0.5, 2, 8)
DESKTOP_PROGRAM = "osascript" if sys.platform == "darwin" else "notify-send"


class _Undelivered(Exception):
    """The message is safe to log."""


Channel = Callable[[Notice, NotifySettings], Awaitable[None]]


async def notify(notice: Notice) -> None:
    """Bounded in time, and never raises: a failing notifier blocks nothing."""
    try:
        settings = await anyio.to_thread.run_sync(read_settings)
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
    title = " ".join(_plain(notice.title, 200).split())
    notice = notice.model_copy(update={"title": title, "body": _plain(notice.body, 2000)})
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

    async with anyio.create_task_group() as sending:
        for name, channel in channels(settings).items():
            sending.start_soon(send, name, channel)
    return failures


def _plain(text: str, limit: int) -> str:
    text = _CONTROL.sub("", text)
    return text if len(text) <= limit else text[: limit - 1] + "…"


async def _desktop(notice: Notice, _: NotifySettings) -> None:
    if sys.platform == "darwin":
        script = "on run {heading, msg}\ndisplay notification msg with title heading\nend run"
        await _run([DESKTOP_PROGRAM, "-e", script, "--", notice.title, notice.body])
    else:
        # The body may hold markup, and notify-send expands backslashes in it.
        body = html.escape(notice.body, quote=False).replace("\\", "\\\\")
        await _run([DESKTOP_PROGRAM, "--app-name=agentflow", "--", notice.title, body])


async def _command(notice: Notice, settings: NotifySettings) -> None:
    fields = notice.model_dump()
    variables = {f"AGENTFLOW_NOTICE_{name.upper()}": value for name, value in fields.items()}
    program, *arguments = settings.command
    await _run([os.path.expanduser(program), *arguments], json.dumps(fields) + "\n", **variables)


async def _run(command: Sequence[str], stdin: str = "", **variables: str) -> None:
    # Files, not pipes: the program need not read, and a child that it leaves holds up nothing.
    with tempfile.TemporaryFile() as source, tempfile.TemporaryFile() as errors:
        os.pwrite(source.fileno(), stdin.encode(), 0)
        try:
            process = await anyio.open_process(
                command,
                stdin=source,
                stdout=subprocess.DEVNULL,
                stderr=errors,
                cwd=os.path.expanduser("~"),
                env=os.environ | variables,
                start_new_session=True,
            )
        except OSError as error:
            raise _Undelivered(f"cannot run {command[0]}: {error.strerror}") from None
        async with process:
            try:
                status = await process.wait()
            except anyio.get_cancelled_exc_class():
                with suppress(OSError):
                    os.killpg(process.pid, signal.SIGKILL)
                raise
        if status:
            said = _plain(os.pread(errors.fileno(), 300, 0).decode(errors="replace"), 300).strip()
            raise _Undelivered(f"{command[0]} exited with {status}: {said}".removesuffix(": "))


def _payload(notice: Notice, form: str) -> dict[str, Any]:
    text = f"{notice.title}\n{notice.body}"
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
