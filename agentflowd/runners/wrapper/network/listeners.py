"""The sockets on which a run finds its proxy and its opened ports."""

import errno
import fcntl
import os
import socket
from collections.abc import Sequence

from agentflowd.runners.wrapper.tree import call

NS_GET_USERNS = 0xB701
CLONE_NEWUSER, CLONE_NEWNET = 0x10000000, 0x40000000
BACKLOG = 1024


def inside(pid: int, ports: Sequence[int]) -> list[socket.socket]:
    """Listen in that process's network namespace.

    A socket stays in the namespace where it was made. So a child goes in, makes them and hands
    them out, and no relay has to run beside the program.
    """
    ours, theirs = socket.socketpair()
    with ours:
        with theirs:
            if (helper := os.fork()) == 0:
                try:
                    _enter(pid)
                    made = [_listen(port) for port in ports]
                    socket.send_fds(theirs, [b"!"], [listener.fileno() for listener in made])
                except OSError as error:
                    theirs.sendall(str(error).encode())
                finally:
                    os._exit(0)
        word, descriptors, _, _ = socket.recv_fds(ours, 1024, len(ports))
    if len(descriptors) != len(ports):
        os.waitpid(helper, 0)
        raise OSError(f"could not give the run a network of its own: {word.decode()}")
    return [socket.socket(fileno=descriptor) for descriptor in descriptors]


def beside() -> socket.socket:
    """Listen on a free port of the machine's own loopback."""
    return socket.create_server(("127.0.0.1", 0), backlog=BACKLOG)


def is_in_use(port: int) -> bool:
    """Whether something listens there on the machine's loopback. It is not disturbed."""
    for family, address in ((socket.AF_INET, "127.0.0.1"), (socket.AF_INET6, "::1")):
        try:
            with socket.socket(family) as probe:
                probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
                probe.bind((address, port))
        except OSError as error:
            if error.errno in (errno.EADDRINUSE, errno.EACCES):
                return True
    return False


def _enter(pid: int) -> None:
    network = os.open(f"/proc/{pid}/ns/net", os.O_RDONLY)
    # Not the process's own user namespace: bwrap moves on to a second, which has no say here.
    owner = fcntl.ioctl(network, NS_GET_USERNS)
    if not os.path.samestat(os.fstat(owner), os.stat("/proc/self/ns/user")):
        call("setns", owner, CLONE_NEWUSER)
    call("setns", network, CLONE_NEWNET)


def _listen(port: int) -> socket.socket:
    """On every address: loopback is all there is, and bwrap may not have brought it up yet."""
    both = socket.has_dualstack_ipv6()
    family = socket.AF_INET6 if both else socket.AF_INET
    return socket.create_server(("", port), family=family, backlog=BACKLOG, dualstack_ipv6=both)
