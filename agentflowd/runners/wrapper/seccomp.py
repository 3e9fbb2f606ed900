"""Denies Unix sockets, on kernels whose Landlock cannot tell one from another."""

import ctypes
import errno
import os
import struct

from agentflowd.runners.wrapper.tree import call

# The audit architecture, and the numbers of socket and socketpair.
MACHINES = {
    "x86_64": (0xC000003E, 41, 53),
    "aarch64": (0xC00000B7, 198, 199),
    "riscv64": (0xC00000F3, 198, 199),
}
IO_URING_SETUP = 425  # A ring can open sockets without the system call.
X32 = 0x40000000
AF_UNIX, SOCK_STREAM, SOCK_SEQPACKET, SOCK_TYPE = 1, 1, 5, 0xF

PR_SET_SECCOMP, MODE_FILTER = 22, 2
LOAD, AND, IF_EQUAL, IF_AT_LEAST, RETURN = 0x20, 0x54, 0x15, 0x35, 0x06
NUMBER, ARCHITECTURE, FIRST_ARGUMENT, SECOND_ARGUMENT = 0, 4, 16, 24
ALLOW, DENY, UNKNOWN = 0x7FFF0000, 0x50000 | errno.EACCES, 0x50000 | errno.ENOSYS


def without_unix_sockets() -> bytes:
    machine = os.uname().machine
    if machine not in MACHINES:
        raise ValueError(f"no seccomp filter is known for {machine}")
    architecture, socket, socketpair = MACHINES[machine]
    # Each step: the operation, how many steps to skip if true and if false, the operand.
    steps = [
        (LOAD, 0, 0, ARCHITECTURE),
        (IF_EQUAL, 0, 3, architecture),
        (LOAD, 0, 0, NUMBER),
        (IF_AT_LEAST, 1, 0, X32),
        (IF_EQUAL, 0, 1, IO_URING_SETUP),
        (RETURN, 0, 0, UNKNOWN),
        (IF_EQUAL, 0, 2, socket),
        (LOAD, 0, 0, FIRST_ARGUMENT),
        (IF_EQUAL, 5, 6, AF_UNIX),
        # Runtimes need connected pairs, but a datagram pair could send to any path.
        (IF_EQUAL, 0, 5, socketpair),
        (LOAD, 0, 0, SECOND_ARGUMENT),
        (AND, 0, 0, SOCK_TYPE),
        (IF_EQUAL, 2, 0, SOCK_STREAM),
        (IF_EQUAL, 1, 0, SOCK_SEQPACKET),
        (RETURN, 0, 0, DENY),
        (RETURN, 0, 0, ALLOW),
    ]
    return b"".join(struct.pack("HBBI", *step) for step in steps)


def install(program: bytes) -> None:
    steps = ctypes.create_string_buffer(program)
    header = struct.pack("HP", len(program) // 8, ctypes.addressof(steps))
    call("prctl", PR_SET_SECCOMP, MODE_FILTER, header, 0, 0)
