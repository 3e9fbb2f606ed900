"""What a worktree needs of the owner's repository that no commit holds. Everything here blocks."""

import os
import stat
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from agentflowd import durable
from agentflowd.core.common import digest
from agentflowd.ports import Site
from agentflowd.workspace import submodules
from agentflowd.workspace.command import GitCommand
from agentflowd.workspace.worktree import Recipe, files_to_copy


class Kit(NamedTuple):
    ignore_rules: bytes
    copies: dict[str, tuple[bytes, int]]  # The `copy_ignored` files, with their modes.


def stamp(git: GitCommand, site: Site) -> str:
    """Changes when the kit does, and reads none of the copies."""
    return digest(repr((_ignore_rules(git), _copies(site))))


def pack(git: GitCommand, site: Site) -> Kit:
    return Kit(_ignore_rules(git), {n: _copy(Path(site.checkout, n)) for n in _copies(site)})


def unpack(kit: Kit, site: Site) -> None:
    """A file that is as it should be is not written again, since that would repeat `setup`."""
    git_dir, checkout = Path(site.git_dir), Path(site.checkout)
    (git_dir / "info").mkdir(exist_ok=True)
    durable.write(git_dir / "info" / "exclude", kit.ignore_rules)
    checkout.mkdir(mode=0o700, parents=True, exist_ok=True)
    (checkout / ".git").write_bytes(b"gitdir: " + bytes(git_dir) + b"\n")
    for name in _copies(site).keys() - kit.copies.keys():
        (checkout / name).unlink()
    for name, (content, mode) in kit.copies.items():
        path = checkout / name
        if not path.is_file() or _copy(path) != (content, mode):
            draft = checkout.with_name("copy.draft")
            draft.unlink(missing_ok=True)
            draft.write_bytes(content)
            draft.chmod(mode)
            path.parent.mkdir(parents=True, exist_ok=True)
            draft.replace(path)


def blockers(git: GitCommand, commit: str) -> Iterator[str]:
    """A node would otherwise work on, and check, a tree with files missing."""
    fix = 'which bundles do not carry to nodes: use `runner = "local"`.'
    lfs = ("-qE", r"^[^#].*[[:space:]]filter=lfs", commit, "--", ":(glob)**/.gitattributes")
    if not git("grep", *lfs, ok=(0, 1)).status:
        yield f"The repository uses Git LFS, {fix}"
    if submodule := next(submodules.find(git, commit), None):
        yield f"The repository has the submodule {submodule.path}, {fix}"


def _copies(site: Site) -> dict[str, str]:
    return files_to_copy(Recipe(site.checkout, site.policy.copy_ignored))


def _ignore_rules(git: GitCommand) -> bytes:
    """The owner's own, then the repository's: among git's patterns the last match decides."""
    usual = f"{os.environ.get('XDG_CONFIG_HOME') or '~/.config'}/git/ignore"
    personal = Path(git.settings.read().get("core.excludesfile") or usual).expanduser()
    return durable.read(personal) + b"\n" + durable.read(Path(git.git_dir, "info", "exclude"))


def _copy(path: Path) -> tuple[bytes, int]:
    return path.read_bytes(), stat.S_IMODE(path.stat().st_mode)
