"""One worktree's package caches. Each run finds in them what `setup` left, and nothing else."""

import json
import os
import re
from contextlib import suppress
from pathlib import Path

from agentflowd.workspace import files
from agentflowd.workspace.fittings import Fittings, Tracked

_PLACES = {
    "XDG_CACHE_HOME": "xdg",
    "UV_CACHE_DIR": "uv",
    "UV_TOOL_DIR": "uv-tools",
    "UV_PYTHON_INSTALL_DIR": "uv-python",
    "PIP_CACHE_DIR": "pip",
    "npm_config_cache": "npm",
    "npm_config_userconfig": "npmrc",
    "PNPM_HOME": "pnpm",
    "YARN_CACHE_FOLDER": "yarn",
    "YARN_GLOBAL_FOLDER": "yarn-global",
    "BUN_INSTALL_CACHE_DIR": "bun",
    "CARGO_HOME": "cargo",
    "GOPATH": "go",
    "GOMODCACHE": "go/pkg/mod",
    "GOCACHE": "go-build",
    "GRADLE_USER_HOME": "gradle",
    "XDG_STATE_HOME": "state",
}
_NPM_CREDENTIAL = re.compile(rb"^.*(?:_auth|_password|://[^/\s]*@).*$", re.MULTILINE)


class Caches:
    """Its calls block, and no process may be using the caches during them."""

    def __init__(self, worktree: Path) -> None:
        self._top = worktree.with_name(f"{worktree.name}.caches")
        self.path = self._top / "live"
        self._record = self._top / "record"
        self.clean = False

    def empty(self) -> None:
        self._record.unlink(missing_ok=True)
        files.remove(self.path)
        self.path.mkdir(parents=True)
        self._furnish()

    def seal(self) -> None:
        """After `setup`: from now on every run starts from this."""
        kept = Fittings(volatile=os.listdir(self.path))
        kept.record(self.path, Tracked(()), self._top / "spare")
        self._keep(kept)
        self.clean = True

    def restore(self) -> None:
        if self.clean:
            return
        if self._record.exists():
            kept = Fittings(**json.loads(self._record.read_bytes()))
            self.path.chmod(0o700)
            files.remove(self.path / ".git")  # The one name that a sweep leaves alone.
            if kept.sweep(self.path, Tracked(()), self._top / "spare"):
                self._keep(kept)
        else:
            self.empty()
        self.clean = True

    def use(self) -> dict[str, str]:
        """The variables that send each tool here."""
        self.clean = False
        variables = {name: f"{self.path}/{folder}" for name, folder in _PLACES.items()}
        # A hard link would make a change to a cached file one to the environment too.
        return variables | {"UV_LINK_MODE": "copy"}

    def _keep(self, kept: Fittings) -> None:
        files.write_durably(self._record, json.dumps(vars(kept)).encode())

    def _furnish(self) -> None:
        """Bring in the owner's settings that moving a tool's home would lose."""
        owner = Path.home()
        cargo = Path(os.environ.get("CARGO_HOME") or owner / ".cargo")
        pythons = Path(os.environ.get("UV_PYTHON_INSTALL_DIR") or owner / ".local/share/uv/python")
        links = {f"cargo/{path.name}": path for path in cargo.glob("config*")}
        # uv passes over an interpreter whose folder is itself a link.
        links |= {f"uv-python/{path.relative_to(pythons)}": path for path in pythons.glob("*-*/*")}
        for name, target in links.items():
            (self.path / name).parent.mkdir(parents=True, exist_ok=True)
            (self.path / name).symlink_to(target)
        with suppress(FileNotFoundError):
            settings = _NPM_CREDENTIAL.sub(b"", (owner / ".npmrc").read_bytes())
            (self.path / "npmrc").write_bytes(settings)
