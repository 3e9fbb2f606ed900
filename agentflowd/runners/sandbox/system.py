"""The operating system's own folders, which every run sees."""

import os
import stat
import sys
from contextlib import suppress
from copy import deepcopy
from functools import cache

from agentflowd.runners.sandbox.access import Access

_EVERYWHERE = ("/usr", "/bin", "/sbin", "/etc", "/opt", "/nix")
_LINKS = ("/etc/resolv.conf", "/etc/localtime")  # They often lead to /run or /var.
_LINUX = (
    *("/lib", "/lib32", "/lib64", "/libx32", "/sys", "/gnu", "/snap", "/run/current-system"),
    *("/var/lib/ca-certificates", "/var/lib/dpkg", "/var/lib/texmf", "/var/lib/gems"),
    *("/var/cache/fontconfig", "/home/linuxbrew/.linuxbrew"),
    *("/var/lib/sss/mc", "/var/lib/sss/pipes/nss"),  # The names of a directory service's users.
)
_MACOS = (
    # Not /System/Volumes/Data, which is a second way to every file.
    *("/System/Library", "/System/Applications", "/System/Cryptexes", "/System/iOSSupport"),
    *("/System/Volumes/Preboot", "/Library", "/Applications", "/var/select"),
    *("/var/db/dyld", "/var/db/timezone", "/var/db/mds", "/var/db/xcode_select_link"),
)
_DATA = ("/opt/homebrew/var", "/usr/local/var")  # Homebrew's databases.


def access() -> Access:
    return deepcopy(_system())


@cache
def _system() -> Access:
    shown = Access()
    folders = (*_EVERYWHERE, *_LINKS, *(_MACOS if sys.platform == "darwin" else _LINUX))
    shown.grant("read", *filter(os.path.exists, folders))
    shown.grant("hide", *filter(os.path.exists, _DATA))
    if os.geteuid() == 0:
        shown.grant("hide", *_kept_from_users("/etc"))
    return shown


def _kept_from_users(top: str) -> list[str]:
    """Even without capabilities, root may read what it owns: password hashes, host keys."""
    found = []
    with suppress(OSError), os.scandir(top) as entries:
        for entry in entries:
            status = entry.stat(follow_symlinks=False)
            if not status.st_mode & stat.S_IROTH:
                found += [entry.path] if status.st_size else []
            elif stat.S_ISDIR(status.st_mode):
                found += _kept_from_users(entry.path)
    return found
