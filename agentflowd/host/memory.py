"""Keeps a daemon that runs for weeks as small as the roots that it holds."""

import asyncio
import ctypes
import gc

_M_MMAP_THRESHOLD, _M_ARENA_MAX = -3, -8

_libc = ctypes.CDLL(None)
_IS_GLIBC = hasattr(_libc, "gnu_get_libc_version")


def settle() -> None:
    """Call once the modules are loaded, and before any thread starts."""
    # What is loaded stays for good, and a large plan is many objects of which few are garbage.
    gc.freeze()
    # A full collection walks every root, so it is mostly left to `give_back`.
    gc.set_threshold(20_000, 2, 50)
    gc.enable()
    if _IS_GLIBC:
        # Left alone, it keeps a heap for each thread, and large buffers in them once freed.
        _libc.mallopt(_M_ARENA_MAX, 1)
        _libc.mallopt(_M_MMAP_THRESHOLD, 128 << 10)


def give_back() -> None:
    """After closing a root, once the request that closed it has let go of it too."""
    asyncio.get_running_loop().call_later(1, _collect)


def _collect() -> None:
    # A root's objects refer to each other, so only a collection frees them.
    gc.collect()
    if _IS_GLIBC:
        _libc.malloc_trim(0)
