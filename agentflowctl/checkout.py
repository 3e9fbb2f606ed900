"""The owner's checkout, as `init`, `install` and `do` read it and add to it."""

import json
import os
import subprocess
import tomllib
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

from agentflowctl.client import fail, selection

DATA = Path(__file__).parent / "data"
POLICY = ".agentflow/policy.toml"


class OwnersCheckout:
    def __init__(self, top: Path) -> None:
        self.top = top

    @classmethod
    def selected(cls) -> "OwnersCheckout":
        top = _git(selection.folder(), "rev-parse", "--show-toplevel")
        return cls(Path(top.removesuffix("\n")))

    @cached_property
    def tracked(self) -> frozenset[str]:
        """Worktrees have only these, whatever else lies in the checkout."""
        return frozenset(_git(self.top, "ls-files", "-z").split("\0")[:-1])

    def text(self, name: str) -> str:
        return self.read(name) if name in self.tracked else ""

    def read(self, name: str) -> str:
        """Whether git tracks it or not."""
        with suppress(OSError):
            return (self.top / name).read_text("utf-8-sig", "replace")
        return ""

    def toml(self, name: str) -> dict[str, Any]:
        return self._parsed(name, tomllib.loads)

    def json(self, name: str) -> dict[str, Any]:
        return self._parsed(name, json.loads)

    def has(self, name: str) -> bool:
        return os.path.lexists(self.top / name)

    def add(self, name: str, content: str) -> None:
        """Never over a file, and never through a link that leaves the checkout."""
        path = self.top / name
        if not path.resolve().is_relative_to(self.top.resolve()):
            fail(f"Cannot write {name}: a symbolic link on its path leads out of the repository.")
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            with path.open("x", encoding="utf-8") as file:
                file.write(content)
        except OSError as error:
            fail(f"Cannot write {name}: {error.strerror}")

    def _parsed(self, name: str, loads: Callable[[str], Any]) -> dict[str, Any]:
        try:
            return dict(loads(text)) if (text := self.text(name)) else {}
        except (ValueError, TypeError) as error:
            fail(f"Cannot read {name}, to find the project's commands: {error}")


def toml_pairs(keys: Mapping[str, Any]) -> str:
    """For texts and lists of them, which JSON writes as TOML does. Empty ones are left out."""
    return "".join(f"{k} = {json.dumps(v, ensure_ascii=False)}\n" for k, v in keys.items() if v)


def _git(folder: str | Path, *arguments: str) -> str:
    try:
        argv = ["git", "-c", "core.fsmonitor=false", *arguments]
        done = subprocess.run(argv, cwd=folder, capture_output=True)
    except FileNotFoundError:
        fail("git is not on PATH: install it first.")
    if done.returncode:
        cause = done.stderr.decode(errors="replace").strip()
        fail(f"Run this in a git checkout, or name one with --root ({cause})")
    return os.fsdecode(done.stdout)
