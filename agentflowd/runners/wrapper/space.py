"""On a full disk, a failure says nothing about the work."""

import errno
import os

# Not zero: a program that ran out of space often deletes what it had half written.
MARGIN = 32 << 20
NO_SPACE = os.strerror(errno.ENOSPC)


def is_full(folder: str) -> bool:
    try:
        disk = os.statvfs(folder)
    except OSError:
        return False
    # Some network file systems report no size at all.
    return disk.f_blocks > 0 and disk.f_bavail * disk.f_frsize < MARGIN
