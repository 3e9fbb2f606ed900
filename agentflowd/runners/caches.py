"""One worktree's home and package caches. Each run finds there what `setup` left, and no more."""

import json
import os
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from agentflowd import durable
from agentflowd.runners.settings import Copy
from agentflowd.workspace import files
from agentflowd.workspace.prepared_files import PreparedFiles, Tracked

HOME = "home"
_PLACES = {
    "XDG_CACHE_HOME": "xdg",
    "UV_CACHE_DIR": "uv",
    "UV_TOOL_DIR": "uv-tools",
    "UV_PYTHON_INSTALL_DIR": "uv-python",
    "PIP_CACHE_DIR": "pip",
    "npm_config_cache": "npm",
    "npm_config_userconfig": f"{HOME}/.npmrc",
    "PNPM_HOME": "pnpm",
    "YARN_CACHE_FOLDER": "yarn",
    "YARN_GLOBAL_FOLDER": "yarn-global",
    "BUN_INSTALL_CACHE_DIR": "bun",
    "CARGO_HOME": f"{HOME}/.cargo",
    "GOPATH": "go",
    "GOMODCACHE": "go/pkg/mod",
    "GOCACHE": "go-build",
    "GRADLE_USER_HOME": f"{HOME}/.gradle",
    "XDG_STATE_HOME": "state",
    "xcrun_db": "xcrun",  # The owner's own tools believe the usual one, so no run may write it.
    "PLAYWRIGHT_BROWSERS_PATH": "playwright",
    "PUPPETEER_CACHE_DIR": "puppeteer",
    "CYPRESS_CACHE_FOLDER": "cypress",
}
# Programs that a tool downloaded for the owner: their usual places, and what to link of each.
DOWNLOADS = {
    # uv passes over an interpreter whose folder is itself a link.
    "UV_PYTHON_INSTALL_DIR": ((".local/share/uv/python",), "*-*/*"),
    "PLAYWRIGHT_BROWSERS_PATH": ((".cache/ms-playwright", "Library/Caches/ms-playwright"), "*-*"),
    "PUPPETEER_CACHE_DIR": ((".cache/puppeteer",), "*/*"),
    "CYPRESS_CACHE_FOLDER": ((".cache/Cypress", "Library/Caches/Cypress"), "*"),
}


def downloads() -> Iterator[tuple[str, Path]]:
    """The owner's folders of them, each with its variable."""
    for variable, (usual, _) in DOWNLOADS.items():
        named = os.environ.get(variable, "")
        for folder in [named] if os.path.isabs(named) else (f"~/{name}" for name in usual):
            if os.path.isdir(folder := os.path.expanduser(folder)):
                yield variable, Path(folder)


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
        (self.path / HOME).mkdir(parents=True)
        for variable, folder in downloads():
            for path in folder.glob(DOWNLOADS[variable][1]):
                link = self.path / _PLACES[variable] / path.relative_to(folder)
                link.parent.mkdir(parents=True, exist_ok=True)
                if not link.is_symlink():
                    link.symlink_to(path)

    def seal(self) -> None:
        """After `setup`: from now on every run starts from this."""
        kept = PreparedFiles(volatile=os.listdir(self.path))
        kept.record(self.path, Tracked(()), self._top / "spare")
        self._keep(kept)
        self.clean = True

    def restore(self) -> None:
        if self.clean:
            return
        if self._record.exists():
            kept = PreparedFiles(**json.loads(self._record.read_bytes()))
            self.path.chmod(0o700)
            files.remove(self.path / ".git")  # The one name that a sweep leaves alone.
            if kept.sweep(self.path, Tracked(()), self._top / "spare"):
                self._keep(kept)
        else:
            self.empty()
        self.clean = True

    def use(self, seen_as: str) -> dict[str, str]:
        """The variables that send each tool here."""
        self.clean = False
        variables = {name: f"{seen_as}/{folder}" for name, folder in _PLACES.items()}
        # A hard link would make a change to a cached file one to the environment too.
        return variables | {"UV_LINK_MODE": "copy"}

    def furnish(self, links: Mapping[str, str], copies: Iterable[Copy]) -> None:
        """Put in the home what it lacks: links to what is shown of the owner's, and settings."""
        if not files.is_direct(self.path, f"{HOME}/any"):
            return
        home = self.path / HOME
        for name, target in sorted(links.items()):
            if self._is_free(name):
                (home / name).symlink_to(target)
        for copy in copies:
            if self._is_free(copy.name):
                (home / copy.name).write_bytes(os.fsencode(copy.text))

    def _is_free(self, name: str) -> bool:
        """An earlier run may have left links here, and none is followed."""
        path = self.path / HOME / name
        if os.path.lexists(path) or not files.is_direct(self.path / HOME, name):
            return False
        path.parent.mkdir(parents=True, exist_ok=True)
        return True

    def _keep(self, kept: PreparedFiles) -> None:
        durable.write(self._record, json.dumps(vars(kept)).encode())
