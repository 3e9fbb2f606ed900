"""Forks a wrapper for each request of the daemon, so that no launch waits for an interpreter."""

import gc
import os
import signal
import socket

from agentflowd.runners.wrapper.life import live


def serve() -> None:
    """Standard input is a socket. Each byte on it carries the descriptors of one wrapper."""
    daemon = socket.socket(fileno=os.dup(0))
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    # What the daemon's starter ignored or blocked would pass down to every worker.
    signal.pthread_sigmask(signal.SIG_SETMASK, ())
    for number in (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM):
        signal.signal(number, signal.SIG_DFL)
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    gc.freeze()
    daemon.sendall(b"!")
    while descriptors := socket.recv_fds(daemon, 1, 2)[1]:
        daemon.sendall(b"!")
        if os.fork() == 0:
            try:
                daemon.close()
                os.setsid()
                live(socket.socket(fileno=descriptors[0]))
            finally:
                os._exit(0)
        for descriptor in descriptors:
            os.close(descriptor)
