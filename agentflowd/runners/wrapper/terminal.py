"""The wrapper of a session that the owner types into. The client starts it, on its terminal.

The program gets a pseudo-terminal of its own: with the owner's, it could type into their shell.
"""

import fcntl
import json
import os
import select
import signal
import subprocess
import sys
import termios
import time
import tty
from contextlib import suppress

from agentflowd.runners.wrapper import landlock, tree
from agentflowd.runners.wrapper.network.gateway import Gateway
from agentflowd.runners.wrapper.order import (
    EXIT,
    LOCK,
    STARTED,
    STOP,
    ExitRecord,
    WrapperOrder,
    put,
)

CHUNK = 1 << 16


def main(descriptor: int) -> None:
    """The order is read from that descriptor, since it may hold secrets."""
    with open(descriptor, "rb") as file:
        order = WrapperOrder(**json.load(file))
    assert order.folder
    fcntl.flock(os.open(f"{order.folder}/{LOCK}", os.O_RDWR | os.O_CREAT, 0o600), fcntl.LOCK_EX)
    signals, wakeup = os.pipe()
    os.set_blocking(wakeup, False)
    signal.set_wakeup_fd(wakeup, warn_on_full_buffer=False)
    for number in (signal.SIGCHLD, signal.SIGWINCH, signal.SIGHUP, signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: None)
    if os.path.exists(f"{order.folder}/{STARTED}"):
        sys.exit("This session has run already.")
    put(order.folder, STARTED, str(os.getpid()).encode())
    if os.path.exists(f"{order.folder}/{STOP}"):
        sys.exit("This session has been closed.")
    settings, child = termios.tcgetattr(0), None
    try:
        ours, child = _start(order)
        tty.setraw(0, termios.TCSADRAIN)
        with suppress(OSError, termios.error):  # Either terminal has gone.
            _relay(ours, signals, child.pid)
    finally:
        tree.kill(child.pid if child else None)
        put(order.folder, EXIT, ExitRecord("exited", at=time.time()).encode())
        with suppress(termios.error):
            termios.tcsetattr(0, termios.TCSADRAIN, settings)


def _start(order: WrapperOrder) -> tuple[int, subprocess.Popen[bytes]]:
    ours, theirs = os.openpty()
    termios.tcsetattr(theirs, termios.TCSANOW, termios.tcgetattr(0))
    termios.tcsetwinsize(theirs, termios.tcgetwinsize(0))
    restrict = landlock.prepare(order.landlock_abi, order.landlock)

    def enter() -> None:
        os.login_tty(theirs)
        if restrict:
            restrict()

    gateway = Gateway(order)
    argv = list(gateway.argv)
    if order.bubblewrap:
        # It would cut the program off from its own terminal: no Ctrl-C, and no resizing.
        argv.remove("--new-session")
    tree.adopt_orphans()
    child = subprocess.Popen(
        argv,
        cwd=order.cwd,
        env=gateway.env,
        pass_fds=gateway.descriptors,
        umask=0o022,
        preexec_fn=enter,
    )
    gateway.open()
    os.close(theirs)
    os.set_blocking(ours, False)
    return ours, child


def _relay(ours: int, signals: int, child: int) -> None:
    typed, ended = b"", False
    while True:
        sources = [ours, signals] if typed else [ours, signals, 0]
        readable, writable, _ = select.select(
            sources, [ours] if typed else [], [], 0 if ended else None
        )
        if ours in readable:
            if not (shown := os.read(ours, CHUNK)):
                return
            sys.stdout.buffer.write(shown)
            sys.stdout.buffer.flush()
        elif ended:
            return
        if writable:
            typed = typed[os.write(ours, typed) :]
        if 0 in readable and not (typed := os.read(0, CHUNK)):
            return
        for number in os.read(signals, CHUNK) if signals in readable else b"":
            if number == signal.SIGWINCH:
                termios.tcsetwinsize(ours, termios.tcgetwinsize(0))
            elif number != signal.SIGCHLD:
                return
            elif child in dict(tree.reap()):
                tree.kill(child)  # So that what is left to read has an end.
                ended = True
