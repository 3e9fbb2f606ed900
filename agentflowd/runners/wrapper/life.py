"""A wrapper's life: start the program at most once, watch it, end its tree, record the exit."""

import json
import os
import select
import signal
import socket
import subprocess
import time
from contextlib import suppress

from agentflowd.runners.wrapper import landlock, space, tree
from agentflowd.runners.wrapper.deadlines import Deadlines
from agentflowd.runners.wrapper.network.gateway import Gateway
from agentflowd.runners.wrapper.network.rules import denial
from agentflowd.runners.wrapper.order import (
    EXIT,
    STARTED,
    STDERR_MARK,
    STOP,
    Ending,
    ExitRecord,
    WrapperOrder,
    put,
)
from agentflowd.runners.wrapper.output import Lines, Segments, Tail

GRACE = 3  # Seconds between SIGTERM and SIGKILL, for an agent to save its session.
CHUNK = 1 << 16


def live(daemon: socket.socket) -> None:
    with daemon.makefile("rb") as stream:
        order = WrapperOrder(**json.loads(stream.readline()))
    wrapper = Wrapper(order, daemon)
    try:
        record = wrapper.run()
    except (OSError, ValueError, subprocess.SubprocessError) as error:
        tree.kill()
        record = ExitRecord("lost" if wrapper.child else "not-started", output=str(error))
    # Even a worker that exits with 0 may have had its edits or its result cut short.
    suspect = record.ending != "stopped" and (order.folder or record.status != 0)
    if suspect and space.is_full(order.cwd):
        record = ExitRecord("lost", output=space.NO_SPACE)
    report = record._replace(at=time.time()).encode()
    if order.folder:
        with suppress(OSError):  # On a full disk the daemon may still hear it.
            put(order.folder, EXIT, report)
    daemon.sendall(report)


class Wrapper:
    def __init__(self, order: WrapperOrder, daemon: socket.socket) -> None:
        self.order = order
        self.daemon = daemon.fileno()
        self.child: subprocess.Popen[bytes] | None = None
        self.status: int | None = None
        self.terminated = False
        self.abandoned = False
        self.log = Segments(order.folder) if order.folder else Tail()
        self.deadlines = Deadlines(order)
        self.poller = select.poll()
        self.streams: dict[int, Lines] = {}
        self.unsent = memoryview(order.stdin.encode(errors="replace"))
        self.signals, wakeup = os.pipe()
        os.set_blocking(wakeup, False)
        signal.set_wakeup_fd(wakeup, warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        signal.signal(signal.SIGTERM, lambda *_: setattr(self, "terminated", True))
        self.poller.register(self.signals, select.POLLIN)

    def run(self) -> ExitRecord:
        if self.order.folder:
            # The daemon writes STOP and then reads STARTED, so one of us always sees the other.
            put(self.order.folder, STARTED, str(os.getpid()).encode())
            if self._told_to_stop():
                return ExitRecord("stopped")
        else:
            self.poller.register(self.daemon, select.POLLIN)
        gateway = Gateway(self.order)
        child = self._start(gateway)
        try:
            gateway.open()
        except OSError as error:  # The program is still held back.
            tree.kill(child.pid)
            self._drain()
            return ExitRecord("not-started", output=f"{self.log.text()}{error}")
        ending = self._watch()
        cut_short = self.status is None
        if cut_short and not self.abandoned:
            self._ask_to_end(child)
        tree.kill(child.pid)
        self._drain()
        if self.terminated and ending == "exited":
            ending = self._interruption()  # The same SIGTERM reached the program first.
        elif self.order.bubblewrap and not cut_short and self.status == 1 and not self._began():
            ending = "not-started"
        status = self.status if ending == "exited" and not cut_short else None
        if self.order.folder or status != 0:
            mark = STDERR_MARK if self.order.folder else b""
            for target in gateway.denied:
                self.log.write(bytearray(mark + f"agentflowd: {denial(target)}\n".encode()))
        return ExitRecord(
            ending,
            status,
            output=self.log.text(),
            reached=list(map(str, gateway.reached)),
            denied=list(map(str, gateway.denied)),
        )

    def _start(self, gateway: Gateway) -> subprocess.Popen[bytes]:
        order = self.order
        tree.adopt_orphans()
        (stdin, self.feed), (out, stdout), (err, stderr) = os.pipe(), os.pipe(), os.pipe()
        self.bwrap_status, report = os.pipe()
        argv = gateway.argv
        if order.bubblewrap:
            argv = [argv[0], "--json-status-fd", str(report), *argv[1:]]
        self.child = subprocess.Popen(
            argv,
            cwd=order.cwd,
            env=gateway.env,
            stdin=stdin,
            stdout=stdout,
            stderr=stderr if order.folder else stdout,  # One pipe keeps a check's lines in order.
            pass_fds=[report, *gateway.descriptors] if order.bubblewrap else [],
            start_new_session=True,
            umask=0o022,  # A service's own must not change what a check sees.
            preexec_fn=landlock.prepare(order.landlock_abi, order.landlock),
        )
        for descriptor in (stdin, stdout, stderr, report):
            os.close(descriptor)
        self.streams = {
            out: Lines(self.log, order.secrets, self.deadlines.read),
            err: Lines(self.log, order.secrets, None),
        }
        for descriptor in (out, err, self.feed, self.bwrap_status):
            os.set_blocking(descriptor, False)
        self.poller.register(out, select.POLLIN)
        self.poller.register(err, select.POLLIN)
        self.poller.register(self.feed, select.POLLOUT)
        return self.child

    def _watch(self) -> Ending:
        while self.status is None:
            if self.terminated or self.abandoned:
                return self._interruption()
            if ending := self.deadlines.passed():
                return ending
            self._step(self.deadlines.next_in())
        return "exited"

    def _ask_to_end(self, child: subprocess.Popen[bytes]) -> None:
        # A signal to bwrap itself would end the tree without running anyone's handlers.
        tree.terminate(child.pid, spare_leader=self.order.bubblewrap)
        until = self.deadlines.now + GRACE
        while self.status is None and not self.abandoned and self.deadlines.now < until:
            self._step(until - self.deadlines.now)

    def _step(self, seconds: float) -> None:
        events = self.poller.poll(seconds * 1000)
        self.deadlines.advance(seconds)
        for descriptor, _ in events:
            if descriptor in self.streams:
                self._read(descriptor)
            elif descriptor == self.daemon:
                self.abandoned = True
            elif descriptor == self.feed:
                self._send()
            elif descriptor == self.signals:
                os.read(self.signals, CHUNK)
                self._reap()

    def _reap(self) -> None:
        for pid, status in tree.reap():
            if self.child and pid == self.child.pid:
                self.status = self.child.returncode = status

    def _send(self) -> None:
        try:
            self.unsent = self.unsent[os.write(self.feed, self.unsent) :]
        except BlockingIOError:
            return
        except BrokenPipeError:
            self.unsent = memoryview(b"")
        if not self.unsent:
            self.poller.unregister(self.feed)
            os.close(self.feed)

    def _read(self, descriptor: int) -> bool:
        try:
            chunk = os.read(descriptor, CHUNK)
        except BlockingIOError:
            return False
        if chunk:
            self.deadlines.heard()
            self.streams[descriptor].feed(chunk)
        else:
            self.poller.unregister(descriptor)
            self.streams.pop(descriptor).finish()
        return bool(chunk)

    def _drain(self) -> None:
        for descriptor in list(self.streams):
            # Bounded, since a process that was handed the pipe could write for ever.
            for _ in range(32):
                if not self._read(descriptor):
                    break
        for lines in self.streams.values():
            lines.finish()

    def _began(self) -> bool:
        """Whether the program ran at all: bwrap reports no exit code when its own setup fails."""
        return b'"exit-code"' in os.read(self.bwrap_status, CHUNK)

    def _told_to_stop(self) -> bool:
        return os.path.exists(f"{self.order.folder}/{STOP}")

    def _interruption(self) -> Ending:
        """A SIGTERM that the daemon did not send is the machine shutting down."""
        return "stopped" if self.abandoned or self._told_to_stop() else "lost"
