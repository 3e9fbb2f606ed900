"""Applies Landlock, which can only allow: a path is hidden by allowing everything beside it."""

import os
import stat
import struct
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress

from agentflowd.runners.wrapper import seccomp
from agentflowd.runners.wrapper.tree import LINUX, call

CREATE_RULESET, ADD_RULE, RESTRICT_SELF = 444, 445, 446  # The same on every architecture.
PR_SET_NO_NEW_PRIVS = 38
CAPABILITY_VERSION_3 = 0x20080522
O_PATH = 0o10000000

EXECUTE, WRITE_FILE, READ_FILE, READ_DIR = 1, 2, 4, 8
TRUNCATE, IOCTL_DEV, RESOLVE_UNIX = 1 << 14, 1 << 15, 1 << 16
FILE_RIGHTS = EXECUTE | WRITE_FILE | READ_FILE | TRUNCATE | IOCTL_DEV | RESOLVE_UNIX
SCOPE_ABSTRACT_SOCKETS, SCOPE_SIGNALS = 1, 2

OLDEST_ABI = 3  # Before it, any file can be truncated.
IOCTL_ABI = 5
SCOPE_ABI = 6
SOCKET_ABI = 9

READ = EXECUTE | READ_FILE | READ_DIR
RIGHTS = {"hide": 0, "read": READ, "connect": READ | RESOLVE_UNIX, "write": (RESOLVE_UNIX << 1) - 1}


def abi() -> int:
    try:
        return call("syscall", CREATE_RULESET, None, 0, 1) if LINUX else 0
    except OSError:
        return 0


def prepare(version: int, access: Mapping[str, str] | None) -> Callable[[], None] | None:
    """What a child must call before it executes the program."""
    if not version:
        return None
    ruleset = _ruleset(version, access)
    sockets = seccomp.without_unix_sockets() if access and version < SOCKET_ABI else None

    def restrict() -> None:
        call("prctl", PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
        if access:
            # With no new privileges, not even root gets them back by executing a program.
            call("capset", struct.pack("Ii", CAPABILITY_VERSION_3, 0), bytes(24))
        call("syscall", RESTRICT_SELF, ruleset, 0)
        if sockets:
            seccomp.install(sockets)

    return restrict


def _ruleset(version: int, access: Mapping[str, str] | None) -> int:
    newest = (
        RESOLVE_UNIX if version >= SOCKET_ABI else IOCTL_DEV if version >= IOCTL_ABI else TRUNCATE
    )
    handled = (newest << 1) - 1 if access else 0
    scopes = SCOPE_ABSTRACT_SOCKETS | SCOPE_SIGNALS if version >= SCOPE_ABI else 0
    attributes = struct.pack("QQQ", handled, 0, scopes)
    ruleset = call("syscall", CREATE_RULESET, attributes, len(attributes), 0)
    for path, rights in _rules(access) if access else ():
        try:
            # A rule on a symlink's target would show whatever a sibling points to.
            descriptor = os.open(path, O_PATH | os.O_NOFOLLOW)
        except OSError:
            continue
        mode = os.fstat(descriptor).st_mode
        rights &= handled if stat.S_ISDIR(mode) else handled & FILE_RIGHTS
        if rights and not stat.S_ISLNK(mode):
            call("syscall", ADD_RULE, ruleset, 1, struct.pack("=Qi", rights, descriptor), 0)
        os.close(descriptor)
    return ruleset


def _rules(access: Mapping[str, str]) -> Iterator[tuple[str, int]]:
    # Programs list the folders above their own, and listing cannot be allowed for one level alone.
    yield "/", READ_DIR
    for path, level in access.items():
        rights = RIGHTS[level]
        inside = path.rstrip("/") + "/"
        narrower = {p for p in access if p.startswith(inside) and rights & ~RIGHTS[access[p]]}
        if rights:
            yield from ((allowed, rights) for allowed in _around(path, narrower))


def _around(path: str, excluded: set[str]) -> Iterator[str]:
    """The fewest paths that cover `path` but for what is excluded."""
    if path in excluded:
        return
    inside = path.rstrip("/") + "/"
    below = {other for other in excluded if other.startswith(inside)}
    if not below:
        yield path
        return
    with suppress(OSError):
        for name in os.listdir(path):
            yield from _around(inside + name, below)
