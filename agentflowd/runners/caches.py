"""One worktree's home and package caches. Each run finds there its layer's, and no more."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path

from agentflowd.runners.settings import Copy
from agentflowd.workspace import files
from agentflowd.workspace.borrowing import Borrower
from agentflowd.workspace.layers import Written
from agentflowd.workspace.prepared_files import Tracked, signature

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

    def __init__(self, worktree: Path, lent: Path) -> None:
        self.path = worktree.with_name(f"{worktree.name}.caches") / "live"
        self.lent = lent
        self.borrower = Borrower(self.path)
        self.clean = False
        self._furnished: dict[str, str] = {}

    def sweep(self) -> None:
        if not self.clean:
            self.path.mkdir(parents=True, exist_ok=True)
            self.path.chmod(0o700)
            files.remove(self.path / ".git")  # The one name that a sweep leaves alone.
            self.borrower.sweep(Tracked(()), {})
            self._furnished, self.clean = {}, True

    def written(
        self, takes: Callable[[str], object], enters: Callable[[str], object]
    ) -> list[Written]:
        return self.borrower.written(Tracked(()), self._furnished, takes, enters)

    def use(self, seen_as: str) -> dict[str, str]:
        """The variables that send each tool here."""
        self.clean = False
        variables = {name: f"{seen_as}/{folder}" for name, folder in _PLACES.items()}
        # A hard link would make a change to a cached file one to the environment too.
        return variables | {"UV_LINK_MODE": "copy"}

    def furnish(self, links: Mapping[str, str], copies: Iterable[Copy]) -> None:
        """Add what they lack: links to what is shown of the owner's home, and settings."""
        with suppress(FileExistsError):
            (self.path / HOME).mkdir()
        links = {f"{HOME}/{name}": target for name, target in links.items()}
        for variable, folder in downloads():
            for path in folder.glob(DOWNLOADS[variable][1]):
                links[f"{_PLACES[variable]}/{path.relative_to(folder)}"] = str(path)
        for name, target in sorted(links.items()):
            self._add(name, partial(os.symlink, target))
        for copy in copies:
            self._add(f"{HOME}/{copy.name}", partial(Path.write_bytes, data=os.fsencode(copy.text)))

    def _add(self, name: str, make: Callable[[Path], object]) -> None:
        """An earlier run may have left links here, and none is followed."""
        places = self.path, self.lent
        if all(files.is_direct(top, name) and not os.path.lexists(top / name) for top in places):
            (self.path / name).parent.mkdir(parents=True, exist_ok=True)
            make(self.path / name)
            self._furnished[name] = signature((self.path / name).lstat())
