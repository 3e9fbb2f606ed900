"""Where things live under $AGENTFLOW_HOME."""

import os
from dataclasses import dataclass
from pathlib import Path

from agentflowd.core.common import digest


@dataclass(unsafe_hash=True)
class Home:
    path: Path

    def __post_init__(self) -> None:
        self.run, self.state, self.work = self.path / "run", self.path / "state", self.path / "work"
        self.socket = self.run / "agentflowd.sock"
        self.owner_key = self.state / "owner.key"
        self.roots = self.state / "roots"

    @classmethod
    def from_environment(cls) -> "Home":
        named = os.environ.get("AGENTFLOW_HOME") or "~/.local/state/agentflow"
        return cls(Path(named).expanduser().resolve())

    def root_state(self, key: str) -> Path:
        return self.roots / key

    def rescue_mark(self, key: str) -> Path:
        """There once the root has rescued work. Until then, `status` need not ask git for any."""
        return self.root_state(key) / "rescued"

    def root_work(self, key: str) -> Path:
        return self.work / "roots" / key

    def login(self, provider: str) -> Path:
        return self.work / "logins" / provider


def root_key(git_dir: str, root_id: str) -> str:
    """A root's folder name: two repositories may each have a root with one id."""
    return f"{root_id}-{digest(os.fsencode(git_dir))[-10:]}"


def rescue_refs(root_id: str) -> str:
    """The folder of refs for what was in a worktree whose launch the journal no longer has."""
    return f"refs/agentflow/{root_id}/uncollected"


def user_config() -> Path:
    return Path("~/.config/agentflow").expanduser()
