"""Bubblewrap, Landlock and Seatbelt: each turns an order into a confined one."""

import os
from dataclasses import dataclass
from typing import ClassVar

from agentflowd.runners.sandbox.access import TMP, Access, within
from agentflowd.runners.wrapper.order import Order

DEVICES = tuple(
    f"/dev/{name}"
    for name in ("null", "zero", "full", "random", "urandom", "tty", "ptmx", "pts", "shm")
)


@dataclass(frozen=True)
class Off:
    name: ClassVar = "off"

    def confine(self, order: Order, access: Access) -> Order:
        return order


@dataclass(frozen=True)
class Bubblewrap:
    name: ClassVar = "bubblewrap"
    program: str
    landlock_abi: int = 0  # Mounts cannot hide an abstract socket, but Landlock's scope can.

    def confine(self, order: Order, access: Access) -> Order:
        argv = [self.program, "--unshare-pid", "--unshare-ipc", "--new-session"]
        argv += ["--die-with-parent", "--cap-drop", "ALL"]
        argv += ["--bind" if access.level("/") == "write" else "--ro-bind", "/", "/"]
        argv += ["--dev", "/dev", "--proc", "/proc"]
        masks = []
        for path, level in access.changes():
            if level != "hide":
                kind = "dev-" if within(path, "/dev") else "" if level == "write" else "ro-"
                argv += [f"--{kind}bind-try", path, path]
            elif os.path.isdir(path):
                argv += ["--tmpfs", path, *(_links(path) if path == "/run" else ())]
                masks += ["--remount-ro", path] if path != TMP else []
            else:
                argv += ["--dev-bind", os.devnull, path]
        for path in access.guarded:
            argv += ["--ro-bind-try", path, path]
        return order._replace(
            argv=[*argv, *masks, "--chdir", order.cwd, "--", *order.argv],
            # A short name leaves room for sockets, and this one is gone with the run.
            env=order.env | ({"TMPDIR": TMP} if access.level(TMP) == "hide" else {}),
            bubblewrap=True,
            landlock_abi=self.landlock_abi,
        )


def _links(folder: str) -> list[str]:
    """NixOS and Guix reach every program through a link in /run."""
    with os.scandir(folder) as entries:
        links = [entry.path for entry in entries if entry.is_symlink()]
    return [word for link in links for word in ("--symlink", os.readlink(link), link)]


@dataclass(frozen=True)
class Landlock:
    name: ClassVar = "landlock"
    abi: int

    def confine(self, order: Order, access: Access) -> Order:
        # Root could read the hidden files from the disk's device.
        levels = {"/dev": "hide", **dict.fromkeys(DEVICES, "write"), "/": access.level("/")}
        return order._replace(landlock_abi=self.abi, landlock=levels | dict(access.changes()))


@dataclass(frozen=True)
class Seatbelt:
    name: ClassVar = "seatbelt"
    program: str = "/usr/bin/sandbox-exec"

    def confine(self, order: Order, access: Access) -> Order:
        """The last rule that matches decides. Paths are parameters, so none needs quoting."""
        rules = [_SEATBELT_BASE]
        parameters = []
        guarded = ((path, "read") for path in access.guarded)
        for number, (path, level) in enumerate((*access.changes(), *guarded)):
            parameters += ["-D", f"P{number}={path}"]
            place = f'(subpath (param "P{number}"))'
            read, write, connect = (
                "allow" if allowed else "deny"
                for allowed in (level != "hide", level == "write", level in ("write", "connect"))
            )
            rules += [
                f"({read} file-read-data {place})",
                f"({write} file-write* {place})",
                f"({connect} network-outbound (remote unix-socket {place}))",
            ]
        profile = "\n".join(rules)
        return order._replace(argv=[self.program, "-p", profile, *parameters, "--", *order.argv])


_SEATBELT_BASE = """(version 1)
(allow default)
(deny file-write*)
(allow file-write* (literal "/dev/null") (literal "/dev/zero") (literal "/dev/tty")
  (literal "/dev/ptmx") (literal "/dev/dtracehelper") (subpath "/dev/fd") (regex #"^/dev/ttys"))
(deny network-outbound (remote unix-socket (subpath "/")))
(allow network-outbound (remote unix-socket (literal "/private/var/run/mDNSResponder")))
(deny appleevent-send lsopen job-creation)
(deny signal)
(allow signal (target same-sandbox))"""

Backend = Off | Bubblewrap | Landlock | Seatbelt
