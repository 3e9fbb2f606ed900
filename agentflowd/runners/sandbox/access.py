"""What a confined program may do with each path."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Literal

from agentflowd.places import Home, user_config
from agentflowd.ports import Site

Level = Literal["hide", "read", "connect", "write"]
StrPath = str | Path

TMP = os.path.realpath("/tmp")
# Both hold sockets that start commands: tmux's, the service manager's, Docker's.
SHARED = (TMP, "/run")
PRIVATE = (
    # Credentials
    *(".ssh", ".gnupg", ".netrc", ".git-credentials", ".git-credential-cache", ".cache/git"),
    *(".config/git/credentials", ".config/gh", ".config/glab-cli", ".config/hub", ".aws", ".azure"),
    *(".config/gcloud", ".kube", ".docker", ".config/containers/auth.json", ".vault-token"),
    *(".terraform.d/credentials.tfrc.json", ".config/op", ".password-store", ".pgpass", ".my.cnf"),
    *(".npmrc", ".pypirc", ".cargo/credentials", ".cargo/credentials.toml", ".gem/credentials"),
    *(".local/share/keyrings", ".local/share/uv/credentials", ".cache/huggingface/token"),
    *(".bash_history", ".zsh_history", ".local/share/fish/fish_history", ".Xauthority"),
    *(".mozilla", ".config/google-chrome", ".config/chromium", "Library/Cookies"),
    *(".beads", ".config/beads", ".ray"),
    # Agents
    *(".claude", ".claude.json", ".codex", ".copilot", ".config/github-copilot", ".gemini"),
    *(".local/state/agentflow",),
    # Sockets that start commands
    *(".config/herdr", ".colima", ".lima", ".orbstack", ".1password", ".screen"),
)
NAMED_PRIVATE = (
    *("CLAUDE_CONFIG_DIR", "CODEX_HOME", "COPILOT_HOME", "GH_CONFIG_DIR", "GNUPGHOME"),
    *("DOCKER_CONFIG", "KUBECONFIG", "AWS_SHARED_CREDENTIALS_FILE", "XAUTHORITY"),
    "RAY_AUTH_TOKEN_PATH",
    *(
        "SSH_AUTH_SOCK",
        "XDG_RUNTIME_DIR",
        "HERDR_SOCKET_PATH",
        "BEADS_DIR",
        "BEADS_CREDENTIALS_FILE",
    ),
)


def within(path: str, folder: str) -> bool:
    return path == folder or path.startswith(folder.rstrip("/") + "/")


class Access:
    """Real paths, each with a level. The deepest entry above a path decides."""

    def __init__(self, levels: dict[str, Level] | None = None) -> None:
        self.levels: dict[str, Level] = {"/": "read", **(levels or {})}
        self.guarded: list[str] = []  # Read-only within a writable folder, where that can be had.

    def grant(self, level: Level, *paths: StrPath) -> None:
        for path in paths:
            self.levels[os.path.realpath(path)] = level

    def decider(self, path: str) -> str:
        while path not in self.levels:
            path = path.rpartition("/")[0] or "/"
        return path

    def level(self, path: str) -> Level:
        return self.levels[self.decider(path)]

    def changes(self) -> Iterator[tuple[str, Level]]:
        """The entries that differ from what they lie in, outermost first."""
        for path, level in sorted(self.levels.items()):
            if path != "/" and level != self.level(os.path.dirname(path)):
                yield path, level

    def show_temporary(self, paths: Iterable[str]) -> None:
        """Show the folder in /tmp that holds each path: a file seldom works without others."""
        for path in paths:
            if self.decider(path) == TMP != path:
                self.levels[f"{TMP}/{Path(path).relative_to(TMP).parts[0]}"] = "read"

    def show_programs(self, paths: Iterable[str]) -> None:
        """Show each that is installed in a hidden folder, with the packages beside it."""
        for path in paths:
            if self.level(path) == "hide" and path not in self.levels:
                package, modules, _ = path.partition("/node_modules/")
                self.levels[package + modules.rstrip("/")] = "read"


def _places(paths: Iterable[str]) -> list[str]:
    """The real path of each that exists, and of the folder where it is a link."""
    found = [path for path in dict.fromkeys(paths) if path.startswith("/") and os.path.exists(path)]
    links = (os.path.dirname(path) for path in found if os.path.islink(path))
    return [os.path.realpath(path) for path in (*found, *links)]


def is_ours(home: Home, path: str) -> bool:
    return any(within(path, str(folder)) for folder in (home.state, home.run, home.work))


def openings(site: Site) -> Iterator[tuple[str, Level, str]]:
    """What the policy opens: its key, the level and the real path."""
    sandbox = site.policy.sandbox
    listed: list[tuple[str, Level, tuple[str, ...]]] = [
        ("readable", "read", sandbox.readable),
        ("sockets", "connect", sandbox.sockets),
        ("writable", "write", sandbox.writable),
    ]
    for key, level, paths in listed:
        for path in paths:
            yield key, level, os.path.realpath(Path(site.checkout, os.path.expanduser(path)))


def is_sealed(home: Home, site: Site, level: Level, path: str) -> bool:
    """Whether not even the policy may open it."""
    return is_ours(home, path) or (
        level == "write" and within(path, os.path.realpath(site.git_dir))
    )


def for_site(home: Home, site: Site, programs: Iterable[str], data: Iterable[str]) -> Access:
    """What a run gets, before its own folders are added.

    `data` are the words of its command line and environment, some of which name files.
    """
    access = Access()
    owner = os.path.expanduser("~")
    private = (
        *SHARED,
        str(user_config()),
        f"{site.checkout}/.beads",
        # A folder by such a name is a virtual environment. `copy_ignored` hands these out.
        *(str(path) for path in Path(site.checkout).glob(".env*") if path.is_file()),
        *(f"{owner}/{name}" for name in PRIVATE),
        *(os.environ.get(name, "") for name in NAMED_PRIVATE),
        *os.environ.get("AGENTFLOW_HIDDEN", "").split(os.pathsep),
        os.environ.get("TMUX", "").partition(",")[0],
        f"{os.environ.get('TMUX_TMPDIR', TMP)}/tmux-{os.getuid()}",
    )
    access.grant("hide", *(p for p in private if p.startswith("/") and os.path.exists(p)))
    access.levels.pop(os.devnull, None)  # Where people point a file that they do not want.
    access.grant("hide", home.state, home.run, home.work)
    installed = _places(("/etc/resolv.conf", *programs))
    access.show_temporary((*installed, *_places((owner, site.checkout, site.git_dir, *data))))
    access.show_programs(path for path in installed if not is_ours(home, path))
    # Named, so that they stay read-only inside a folder that the policy opens.
    access.grant("read", site.checkout, site.git_dir)
    for _, level, path in openings(site):
        if not is_sealed(home, site, level, path) and os.path.exists(path):
            access.levels[path] = level
    return access
