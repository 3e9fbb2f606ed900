"""tmux: a session for each root, and in it a window for each launch."""

import os
import re
from collections.abc import Sequence
from contextlib import suppress

import anyio

from agentflowd.places import Home
from agentflowd.ports import Site, Unavailable
from agentflowd.runners import environment, programs
from agentflowd.runners.panes import Pane

_MISSING = (
    'runner = "tmux" needs tmux, which is not on the approved PATH: install it, or use '
    'runner = "local".'
)


class Tmux:
    def __init__(self, home: Home) -> None:
        self._own_socket = str(home.run / "tmux.sock")

    async def fault(self, site: Site) -> str | None:
        return None if programs.find(site, "tmux") else _MISSING

    async def open(self, site: Site, title: str, argv: Sequence[str]) -> Pane:
        if not (program := programs.find(site, "tmux")):
            raise Unavailable(_MISSING)
        # A server that the daemon started would give its environment to the owner's later shells,
        # and end with the service. So the owner's is used only when it runs already.
        socket = await _owners_socket() or self._own_socket
        server = (program, "-S", socket)
        session, window = _name(f"agentflow-{site.key}"), _name(title)

        async def tmux(*words: str) -> tuple[bool, str]:
            done = await anyio.run_process(
                (*server, "-u", "-f", os.devnull, *words),
                env=environment.inherited(site, ()),
                cwd="/",
                check=False,
                start_new_session=True,
            )
            return not done.returncode, (done.stdout + done.stderr).decode(errors="replace")

        # The last window may close, and take session and server with it, between two commands.
        for _ in range(3):
            exists, said = await tmux("list-windows", "-t", f"={session}", "-F", "#{window_name}")
            if not (opened := exists and window in said.splitlines()):
                verb = (
                    ("new-window", "-t", f"={session}:")
                    if exists
                    else ("new-session", "-s", session)
                )
                opened, said = await tmux(*verb, "-d", "-n", window, "--", *map(_word, argv))
            if opened:
                target = f"={session}:={window}"
                return Pane(f"tmux:{session}:{window}", (*server, "attach", "-t", target), socket)
        raise Unavailable(f"tmux: {said.strip()}")


async def _owners_socket() -> str | None:
    default = f"{os.environ.get('TMUX_TMPDIR') or '/tmp'}/tmux-{os.getuid()}/default"
    path = os.environ.get("TMUX", "").partition(",")[0] or default
    with suppress(OSError):
        # In /tmp, anyone could have put a socket there first.
        if os.stat(path).st_uid == os.getuid():
            async with await anyio.connect_unix(path):
                return os.path.realpath(path)
    return None


def _name(text: str) -> str:
    """In a name, tmux expands `#`, and reads `.` and `:` as parts of a target."""
    return re.sub(r"[^A-Za-z0-9-]", "_", text)


def _word(text: str) -> str:
    """A semicolon at the end of an argument would end tmux's command."""
    return re.sub(r";\Z", r"\\;", text)
