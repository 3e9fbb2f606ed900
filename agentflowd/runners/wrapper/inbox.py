"""Reads a file that a worker controls, without following it or blocking on it."""

import errno
import os
import stat
from typing import Literal

MAX_BYTES = 1 << 20


class Unreadable(Exception):
    def __init__(self, why: Literal["oversized", "symlink", "not-a-file"]) -> None:
        self.why = why


def read(path: str, limit: int = MAX_BYTES) -> bytes:
    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK | os.O_NOCTTY)
    except FileNotFoundError:
        raise
    except OSError as error:
        if error.errno in (errno.EMFILE, errno.ENFILE, errno.ENOMEM, errno.EIO):
            raise  # Our trouble, which says nothing about the file.
        raise Unreadable("symlink" if error.errno == errno.ELOOP else "not-a-file") from error
    try:
        if not stat.S_ISREG(os.fstat(descriptor).st_mode):
            raise Unreadable("not-a-file")
        with open(descriptor, "rb", closefd=False) as file:
            content = file.read(limit + 1)
    finally:
        os.close(descriptor)
    if len(content) > limit:
        raise Unreadable("oversized")
    return content
