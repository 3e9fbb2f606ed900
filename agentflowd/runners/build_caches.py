"""Which of the files that a passing `verify` wrote may serve runs on other commits.

Only caches that their tools validate against the sources. Other output can outlive its source, or
be the tested program's own state, and then broken work would pass.
"""

import os
import re
from collections.abc import Iterable
from pathlib import Path

from agentflowd.workspace.prepared_files import Tracked

# Paths in a run's caches.
FETCHED = (
    *("uv", "uv-python", "pip", "xdg/pypoetry/cache", "xdg/pypoetry/artifacts", "go/pkg"),
    *("npm/_cacache", "pnpm/store", "yarn", "yarn-global", "bun", "xdg/node", "xdg/node-gyp"),
    *("home/.cargo/registry", "home/.cargo/git", "home/.m2/repository", "home/.m2/wrapper"),
    *("home/.gradle/wrapper", "home/.gradle/jdks", "playwright", "puppeteer", "cypress"),
)
BUILT = (
    *("go-build", "home/.gradle/caches", "xdg/golangci-lint", "xdg/staticcheck"),
    *("xdg/ccache", "xdg/sccache", "xdg/deno", "xdg/zig"),
)
_SHARED = re.compile(f"({'|'.join(map(re.escape, FETCHED + BUILT))})(/|$)")
_ON_THE_WAY = Tracked(FETCHED + BUILT).folders

_BY_NAME = {"__pycache__", ".mypy_cache", ".ruff_cache", ".eslintcache", ".gradle", ".zig-cache"}
_CARGOS_MARK = ".rustc_info.json"
# Cargo links the programs anew in each build. Without one, they would be another commit's.
_CARGOS_RESULTS = re.compile(
    r"/(tmp|doc|package)(/|$)|(/[^/]+)?/(debug|release)/(?!(\.fingerprint|build|deps|incremental)(/|$))"
)
_EMITTED = re.compile(r"\.([cm]?js|d\.[cm]?ts)$")


def is_shared(path: str) -> bool:
    """Maven keeps the project's own modules among the fetched ones."""
    return bool(_SHARED.match(path)) and "-SNAPSHOT" not in path


def leads_to_shared(path: str) -> bool:
    return path in _ON_THE_WAY


class InWorktree:
    """Tells the build caches among a worktree's untracked files."""

    def __init__(self, top: Path, lent: Path) -> None:
        self._places = top, lent
        self._targets: dict[str, bool] = {}
        self._has_emitted = False

    def takes(self, path: str) -> bool:
        if top := self.top_of(path):
            return not (self._targets.get(top) and _CARGOS_RESULTS.match(path, len(top)))
        self._has_emitted |= bool(_EMITTED.search(path))
        return False

    def enters(self, folder: str) -> bool:
        """Bytecode in a folder that only `verify` made has no source in the next run."""
        is_lent = (self._places[1] / folder).is_dir()
        self._has_emitted |= not (is_lent or os.path.basename(folder).startswith("."))
        return is_lent

    def is_sound(self, path: str) -> bool:
        """After the walk. TypeScript would not emit again what it has noted as emitted."""
        return not (self._has_emitted and path.endswith(".tsbuildinfo"))

    def among_tracked(self, paths: Iterable[str], tracked: Tracked) -> set[str]:
        tops = filter(None, map(self.top_of, paths))
        return {
            top for top in set(tops) if "/" not in top or os.path.dirname(top) in tracked.folders
        }

    def top_of(self, path: str) -> str | None:
        names = path.split("/")
        for depth, name in enumerate(names, 1):
            if name in _BY_NAME or (name == "target" and self._is_cargos(names[:depth])):
                return "/".join(names[:depth])
        return path if path.endswith(".tsbuildinfo") else None

    def _is_cargos(self, names: list[str]) -> bool:
        if (folder := "/".join(names)) not in self._targets:
            marks = (place / folder / _CARGOS_MARK for place in self._places)
            self._targets[folder] = any(map(os.path.lexists, marks))
        return self._targets[folder]
