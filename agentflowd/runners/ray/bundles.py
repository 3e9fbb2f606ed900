"""Git bundles, which carry commits between the controller and a node. Everything here blocks."""

import os
import subprocess
import tempfile
from collections.abc import Collection
from pathlib import Path
from typing import IO, Any

from agentflowd import durable
from agentflowd.workspace.command import GitCommand, failure, text

CHUNK_BYTES = 4 << 20
_UNPACK_LIMIT = 100  # Git's own default: fewer objects than this are not worth a pack.


def object_format(commit: str) -> str:
    return "sha1" if len(commit) == 40 else "sha256"


def shallow(git: GitCommand) -> bytes:
    """The commits at which a shallow clone's history is cut off. A bundle cannot say so."""
    return durable.read(Path(git.git_dir, "shallow"))


def known(git: GitCommand, commits: Collection[str]) -> list[str]:
    asked = "".join(f"{commit}\n" for commit in commits).encode()
    answers = git("cat-file", "--batch-check=%(objectname)", stdin=asked).line.splitlines()
    return [answer for answer in answers if answer in commits]


def create(
    git: GitCommand, commits: Collection[str], had: Collection[str], folder: Path
) -> IO[bytes]:
    """A nameless file with all that `commits` need beyond `had`, as gitformat-bundle(5) has it.

    `git bundle create` takes only refs, and a crash would leave those in the owner's repository.
    """
    header = (
        "# v3 git bundle",
        f"@object-format={object_format(next(iter(commits)))}",
        *(f"-{commit} " for commit in had),
        *(f"{commit} refs/agentflow/{commit}" for commit in commits),
        "",
    )
    file = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115  The caller's to close.
    file.write("".join(f"{line}\n" for line in header).encode())
    file.flush()
    command = ["pack-objects", "--revs", "--thin", "--delta-base-offset", "--stdout", "--quiet"]
    revisions = "".join(f"{line}\n" for line in (*commits, *(f"^{commit}" for commit in had)))
    _run(git, command, input=revisions.encode(), stdout=file)
    file.seek(0)
    return file


def unpack(git: GitCommand, file: IO[bytes]) -> None:
    """Add its objects to the repository, as a fetch would, but touch no ref.

    `git bundle unbundle` makes a pack of every bundle, however small.
    """
    file.seek(0)
    while file.readline().strip():
        pass
    start = file.tell()
    count = int.from_bytes(file.read(12)[8:])
    os.lseek(file.fileno(), start, os.SEEK_SET)
    command = (
        ["unpack-objects", "-q"]
        if count < _UNPACK_LIMIT
        else ["index-pack", "--stdin", "--fix-thin"]
    )
    _run(git, command, stdin=file, stdout=subprocess.DEVNULL)


def _run(git: GitCommand, command: list[str], **streams: Any) -> None:
    """A pack may be larger than memory, so it goes from file to file."""
    argv, env = git.argv(*command), git.environment()
    done = subprocess.run(argv, env=env, cwd=git.git_dir, stderr=subprocess.PIPE, **streams)
    if done.returncode:
        raise failure(command[0], done.returncode, text(done.stderr))
