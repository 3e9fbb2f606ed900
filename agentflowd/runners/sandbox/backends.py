"""Bubblewrap, Landlock and Seatbelt: each turns an order into a confined one."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

from agentflowd.runners.sandbox.access import Access, within
from agentflowd.runners.wrapper.network.rules import Rules
from agentflowd.runners.wrapper.order import PROXY_PARAMETER, WrapperOrder

DEVICES = tuple(
    f"/dev/{name}"
    for name in ("null", "zero", "full", "random", "urandom", "tty", "ptmx", "pts", "shm")
)


@dataclass(frozen=True)
class Off:
    name: ClassVar = "off"
    moves: ClassVar = False  # Whether it can show a folder at another path.
    overlays: ClassVar = False
    limits_network: ClassVar = False

    def confine(self, order: WrapperOrder, access: Access) -> WrapperOrder:
        return order


@dataclass(frozen=True)
class Bubblewrap:
    name: ClassVar = "bubblewrap"
    moves: ClassVar = True
    program: str
    landlock_abi: int = 0  # Mounts cannot hide an abstract socket, but Landlock's scope can.
    limits_network: bool = True  # A setuid bwrap cannot, nor can one in some containers.
    overlays: bool = False  # They need version 0.10, and a file system that can hold one.

    def confine(self, order: WrapperOrder, access: Access) -> WrapperOrder:
        argv = [self.program, "--unshare-pid", "--unshare-ipc", "--new-session"]
        argv += ["--die-with-parent", "--cap-drop", "ALL"]
        if (top := access.level("/")) != "hide":
            argv += ["--bind" if top == "write" else "--ro-bind", "/", "/"]
        argv += ["--dev", "/dev", "--proc", "/proc"]
        masks = ["/"] if top == "hide" else []
        for path, level in access.changes():
            if path in access.beneath:
                (lower, work), upper = access.beneath[path], access.sources[path]
                writing = ["--overlay", upper, work] if level == "write" else []
                reading = ["--overlay-src", upper, "--ro-overlay"]
                argv += ["--overlay-src", lower, *(writing or reading), path]
            elif level != "hide":
                kind = "dev-" if within(path, "/dev") else "" if level == "write" else "ro-"
                argv += [f"--{kind}bind-try", access.sources.get(path, path), path]
            elif os.path.isdir(path):
                argv += ["--tmpfs", path]
                masks.append(path)
            elif os.path.exists(path):
                argv += ["--dev-bind", os.devnull, path]
        for link, target in access.links.items():
            if access.level(link) == "hide" and not link.startswith(("/dev/", "/proc/")):
                argv += ["--symlink", target, link]
        argv += [word for path in masks for word in ("--remount-ro", path)]
        return order._replace(
            argv=[*argv, "--chdir", access.seen_as(order.cwd), "--", *order.argv],
            bubblewrap=True,
            landlock_abi=self.landlock_abi,
        )


@dataclass(frozen=True)
class Landlock:
    name: ClassVar = "landlock"
    moves: ClassVar = False
    overlays: ClassVar = False
    limits_network: ClassVar = False
    abi: int

    def confine(self, order: WrapperOrder, access: Access) -> WrapperOrder:
        # Root could read the hidden files from the disk's device.
        levels = {"/dev": "hide", **dict.fromkeys(DEVICES, "write"), "/": access.level("/")}
        levels["/proc"] = "read"  # Landlock itself keeps other processes' memory and variables.
        return order._replace(landlock_abi=self.abi, landlock=levels | dict(access.changes()))


@dataclass(frozen=True)
class Seatbelt:
    name: ClassVar = "seatbelt"
    moves: ClassVar = False
    overlays: ClassVar = False
    limits_network: ClassVar = True
    program: str = "/usr/bin/sandbox-exec"

    def confine(self, order: WrapperOrder, access: Access) -> WrapperOrder:
        """The last rule that matches decides. Paths are parameters, so none needs quoting."""
        rules = [
            _SEATBELT_BASE,
            *(_seatbelt_network(Rules(**order.network)) if order.network else ()),
        ]
        parameters = []
        for number, (path, level) in enumerate(access.changes()):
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
        # Bun lists each folder above the working one. That shows names, and no file's content.
        for number, folder in enumerate(Path(order.cwd).parents):
            parameters += ["-D", f"A{number}={folder}"]
            rules.append(f'(allow file-read-data (literal (param "A{number}")))')
        profile = "\n".join(rules)
        return order._replace(argv=[self.program, "-p", profile, *parameters, "--", *order.argv])


def _seatbelt_network(network: Rules) -> Iterator[str]:
    """Runs share the machine's loopback there."""
    whole = any(name == "localhost" and port is None for name, port in network.hosts)
    yield '(deny network-outbound (remote ip "*:*"))'
    yield f'(allow network-outbound (remote ip (param "{PROXY_PARAMETER}")))'
    for port in ["*"] if whole else map(str, sorted({*network.ports, *network.ports_in_use})):
        yield f'(allow network-outbound (remote ip "localhost:{port}"))'


# Whatever TMPDIR says, `mktemp` makes its tmp.* in the user's folder under /var/folders.
_SEATBELT_BASE = r"""(version 1)
(allow default)
(deny file-write* file-read-data)
(allow file-read-data (literal "/") (subpath "/dev"))
(allow file-write* (literal "/dev/null") (literal "/dev/zero") (literal "/dev/tty")
  (literal "/dev/ptmx") (literal "/dev/dtracehelper") (subpath "/dev/fd") (regex #"^/dev/ttys"))
(allow file-read-data file-write* (regex #"^/private/var/folders/[^/]+/[^/]+/T/tmp\."))
(deny mach-lookup (global-name "com.apple.securityd.xpc") (global-name "com.apple.pasteboard.1"))
(deny network-outbound (remote unix-socket (subpath "/")))
(allow network-outbound (remote unix-socket (literal "/private/var/run/mDNSResponder")))
(deny appleevent-send lsopen job-creation)
(deny signal)
(allow signal (target same-sandbox))"""

Backend = Off | Bubblewrap | Landlock | Seatbelt
