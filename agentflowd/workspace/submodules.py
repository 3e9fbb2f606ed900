"""Submodules as plain files, taken from the clones that the owner already has."""

import os
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from agentflowd.core.common import Refusal
from agentflowd.workspace import objects
from agentflowd.workspace.command import GitCommand, fields


class Submodule(NamedTuple):
    path: str
    commit: str
    git: GitCommand


def find(git: GitCommand, commit: str, prefix: str = "") -> Iterator[Submodule]:
    """Every submodule that the owner has initialised, each before those inside it."""
    query = ("--blob", f"{commit}:.gitmodules", "--get-regexp", r"^submodule\..*\.path$")
    declared = map(os.fsdecode, fields(git("config", "-z", *query, ok=(0, 1, 128)).stdout))
    names = {path: key[10:-5] for key, _, path in (item.partition("\n") for item in declared)}
    for mode, oid, raw in objects.entries(git, commit) if names else ():
        name = names.get(os.fsdecode(raw))
        if mode != objects.GITLINK or not name or not (clones := _clones(git, name)):
            continue
        path = prefix + os.fsdecode(raw)
        clone = next((clone for clone in clones if objects.resolve(clone, oid)), None)
        if clone is None:
            raise Refusal(
                "submodule-missing",
                f"The submodule {path} lacks commit {oid[:12]}: "
                "run `git submodule update --init --recursive`",
            )
        yield Submodule(path, oid, clone)
        yield from find(clone, oid, f"{path}/")


def _clones(git: GitCommand, name: str) -> list[GitCommand]:
    if name.startswith("/") or ".." in name.split("/"):
        return []
    common = Path(git.git_dir)
    folders = (holder / "modules" / name for holder in (common, *common.glob("worktrees/*")))
    return [
        GitCommand.for_objects(str(folder)) for folder in folders if (folder / "HEAD").is_file()
    ]


def contents(git: GitCommand, commit: str) -> dict[str, tuple[str, str]]:
    """The mode and hash of each file in the commit's submodules, by its path from the top."""
    return {
        f"{submodule.path}/{os.fsdecode(path)}": (mode, oid)
        for submodule in find(git, commit)
        for mode, oid, path in objects.entries(submodule.git, submodule.commit)
        if mode != objects.GITLINK
    }


def unpack(git: GitCommand, commit: str, folder: Path) -> None:
    """Write a commit's files into a folder that is then no repository."""
    folder.mkdir(parents=True, exist_ok=True)
    with objects.scratch_index(replace(git, work_tree=str(folder)), commit) as scratch:
        scratch("checkout-index", "--all", "--force")


def fill(git: GitCommand, commit: str, top: Path) -> None:
    """Unpack the submodules of a commit that is checked out at `top`."""
    for submodule in list(find(git, commit)) if (top / ".gitmodules").exists() else ():
        unpack(submodule.git, submodule.commit, top / submodule.path)
