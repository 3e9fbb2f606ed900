"""A disk in memory, under the real ledger, journal, blobs and snapshots."""

import errno
import os


class DiskFull(OSError):
    def __init__(self):
        super().__init__(errno.ENOSPC, os.strerror(errno.ENOSPC))


class Drive:
    """What outlives the daemon."""

    def __init__(self, fate):
        self.fate, self.folders, self.full = fate, {}, False
        self.synced = {}  # For a file with bytes only in the page cache: how many are not.

    def lose_power(self):
        for path, length in self.synced.items():
            folder = self.folders[path.parent]
            cached = folder[path.name]
            kept = cached[: self.fate.randint(length, len(cached))]
            folder[path.name] = kept.ljust(self.fate.choice((0, len(cached))), b"\0")
        self.synced.clear()


class MemoryDisk:
    """One process's view of the drive: the twin of `store.disk.Disk`."""

    def __init__(self, drive, life):
        self._drive, self._life = drive, life

    async def run(self, call):
        await self._life.pause(0.005)
        return call()

    def names(self, folder):
        return list(self._drive.folders.get(folder, ()))

    def read(self, path, start=0):
        try:
            return self._drive.folders[path.parent][path.name][start:]
        except KeyError:
            raise FileNotFoundError(errno.ENOENT, "No such file", str(path)) from None

    def stamp(self, path):
        return len(self.read(path)), 0

    def replace(self, folder, contents):
        for name, content in contents.items():
            self._begin_write()
            self._drive.folders.setdefault(folder, {})[name] = content
            self._drive.synced.pop(folder / name, None)
        self._life.step()

    def append(self, path, content):
        self._begin_write()
        fate, folder = self._life.fate, self._drive.folders[path.parent]
        before = folder[path.name]
        self._drive.synced.setdefault(path, len(before))
        if fate.befalls("torn-write"):
            folder[path.name] = before + content[: fate.randrange(len(content))]
            self._life.die()
        self._life.step()
        folder[path.name] = before + content
        if fate.befalls("failed-sync"):
            raise DiskFull
        self._life.step()
        del self._drive.synced[path]

    def cut(self, path, length):
        self._life.step()
        self._drive.folders[path.parent][path.name] = self.read(path)[:length]
        self._drive.synced.pop(path, None)

    def _begin_write(self):
        self._life.step()
        if self._drive.full:
            raise DiskFull
