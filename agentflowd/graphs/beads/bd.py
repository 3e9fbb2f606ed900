"""Runs `bd`: one call at a time in a workspace, each with a deadline."""

import contextlib
import json
import os
import re
import shutil
import signal
import subprocess
import tempfile
from collections.abc import Callable, Collection, Mapping
from functools import cache
from pathlib import Path
from typing import Any, TypeVar
from weakref import WeakValueDictionary

import anyio
from pydantic import TypeAdapter

from agentflowd.core.common import Refusal
from agentflowd.graphs.beads.bead import BdReply, Bead, Beads
from agentflowd.ports import Unavailable

T = TypeVar("T")

ACTOR = "agentflow"
DEADLINE = 120.0  # An embedded store makes bd wait, without limit, for every other bd.
LEASES = (1, 3, 0)  # The first release with `heartbeat` and `--if-assignee`.
_OLDEST = (0, 62, 0)
_LIST = ("list", "--all", "--limit=0", "--include-gates", "--include-infra", "--include-templates")
_IDS_AT_ONCE = 200
# How to reach the database. BD_ACTOR, BEADS_DB and their like would redirect our calls.
_PASSED_ON = re.compile(
    r"HOME|USER|TMPDIR|XDG_CONFIG_HOME|SSL_CERT_(FILE|DIR)"
    r"|BEADS_(DOLT_\w+|CREDENTIALS_FILE|CENTRAL_CONFIG|SHARED_SERVER_DIR)"
)
_OURS = {
    "BD_DISABLE_METRICS": "1",
    "DOLT_DISABLE_EVENT_FLUSH": "1",
    "BD_EXPORT_GIT_ADD": "false",  # The owner's index is not ours to change.
}
_turns: WeakValueDictionary[Path, anyio.Lock] = WeakValueDictionary()


class _Workspace(BdReply):
    path: Path


class _Version(BdReply):
    version: str


class _Setting(BdReply):
    value: str


class _Comment(BdReply):
    text: str


class Bd:
    """A reply to a write is never trusted: callers read back what they wrote."""

    def __init__(self, workspace: Path, path: str) -> None:
        self.workspace = workspace
        self._path = path
        self._turn = _turns.setdefault(workspace, anyio.Lock())
        self._version: tuple[int, ...] | None = None

    @classmethod
    async def find(cls, checkout: Path, path: str, named: str | None = None) -> "Bd":
        """The workspace that `bd` uses in this checkout, or the one that BEADS_DIR named."""
        if not shutil.which("bd", path=path):
            raise Refusal("no-beads", "bd is not on your PATH: install Beads, or use a plan file")
        try:
            if named:
                found = await cls(Path(named), path)._read(_Workspace, "where")
            else:
                output = await _run(["where", "--json"], checkout, {"PATH": path})
                found = _parse(_Workspace, output, "where")
        except Unavailable as error:
            raise Refusal(
                "no-beads", f"No Beads workspace answers; `bd init` makes one. {error}"
            ) from error
        bd = cls(found.path, path)
        version = await bd.version()
        # 1.0.4 can overwrite its database with a stale export.
        if version < _OLDEST or version == (1, 0, 4):
            release = ".".join(map(str, version))
            raise Refusal("no-beads", f"bd {release} is not supported: upgrade it")
        return bd

    async def version(self) -> tuple[int, ...]:
        if self._version is None:
            reply = await self._read(_Version, "version")
            self._version = tuple(map(int, re.findall(r"\d+", reply.version)[:3]))
        return self._version

    async def prefix(self) -> str:
        return (await self._read(_Setting, "config", "get", "issue_prefix")).value

    async def everything(self) -> Beads:
        return Beads(await self._read(list[Bead], *_LIST))

    async def some(self, names: Collection[str]) -> Beads:
        """Exactly these, if they exist. Other commands take a missing id for a similar one."""
        if len(names) > _IDS_AT_ONCE:
            return await self.everything()
        return Beads(await self._read(list[Bead], *_LIST, f"--id={','.join(names)}"))

    async def comments(self, name: str) -> list[str]:
        return [comment.text for comment in await self._read(list[_Comment], "comments", name)]

    async def write(self, *arguments: str, actor: str = ACTOR) -> str:
        """Gives bd's complaint, if any. Even so the write may have happened, and the reverse."""
        try:
            await self._call(*arguments, actor=actor)
        except Unavailable as error:
            return str(error)
        return ""

    async def write_file(self, *arguments: str, content: str) -> str:
        """As `write`, with the path of a file that holds `content` as the last argument."""
        async with anyio.NamedTemporaryFile("wb", prefix="agentflow-") as file:
            await file.write(content.encode())
            await file.flush()
            return await self.write(*arguments, str(file.name))

    async def _read(self, shape: type[T], *arguments: str) -> T:
        output = await self._call(*arguments)
        return await anyio.to_thread.run_sync(_parse, shape, output, arguments[0])

    async def _call(self, *arguments: str, actor: str = ACTOR) -> bytes:
        # Given a BEADS_DIR that is gone, bd quietly uses the workspace of a folder above.
        if not self.workspace.is_dir():
            raise Unavailable(f"The Beads workspace {self.workspace} is missing.")
        variables = {"PATH": self._path, "BEADS_DIR": str(self.workspace)}
        # --sandbox: bd must not push the database on our account.
        command = [*arguments, "--json", "--sandbox", f"--actor={actor}"]
        async with self._turn:
            return await _run(command, self.workspace.parent, variables)


def unconfirmed(what: str, complaint: str) -> Unavailable:
    return Unavailable(f"Beads does not show {what}. {complaint}".strip())


async def _run(arguments: list[str], folder: Path, variables: Mapping[str, str]) -> bytes:
    inherited = {name: value for name, value in os.environ.items() if _PASSED_ON.fullmatch(name)}
    # Files, not pipes: a hook or a server that bd starts may keep them open for ever.
    with tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as errors:
        try:
            process = await anyio.open_process(
                ["bd", *arguments],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=errors,
                cwd=folder,
                env={**inherited, **_OURS, **variables},
                start_new_session=True,
            )
        except OSError as error:
            raise Unavailable(f"bd could not be started: {error}") from error
        async with process:
            try:
                with anyio.fail_after(DEADLINE):
                    await process.wait()
            except TimeoutError:
                raise Unavailable(f"bd {arguments[0]} gave no answer in {DEADLINE:g} s.") from None
            finally:
                if process.returncode is None:
                    # The whole group: npm's `bd` is a script that starts the real one.
                    with contextlib.suppress(ProcessLookupError):
                        os.killpg(process.pid, signal.SIGKILL)
        output.seek(0)
        errors.seek(0)
        if process.returncode:
            said = " ".join((errors.read() + output.read()).decode(errors="replace").split())
            raise Unavailable(f"bd {arguments[0]} failed: {said[-600:]}")
        return await anyio.to_thread.run_sync(output.read)


_adapter: Callable[[Any], TypeAdapter[Any]] = cache(TypeAdapter)


def _parse(shape: type[T], output: bytes, command: str) -> T:
    try:
        reply = json.loads(output)
        if isinstance(reply, dict) and reply.keys() >= {"schema_version", "data"}:
            reply = reply["data"]
        parsed: T = _adapter(shape).validate_python(reply)
    except ValueError as error:
        raise Unavailable(f"bd {command} gave a partial or unknown reply.") from error
    return parsed
