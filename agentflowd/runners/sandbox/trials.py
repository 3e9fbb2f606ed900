"""What agents and toolchains do first, as one script that tries each thing in the sandbox."""

import os
import re
import shlex
from collections.abc import Iterator
from typing import NamedTuple

from agentflowd.core.model import Policy
from agentflowd.providers import AGENTS

_REPORT = 'Report this; until then, `mode = "off"` under [sandbox] runs workers unconfined.'
_TOOLS = re.compile(
    r"(?<![\w./-])(python3?|uv|poetry|pytest|node|npm|pnpm|yarn|bun|cargo|go|mvn|make)(?![\w./-])"
)
_FAILED = "\x1e"
_LONGEST_TMPDIR = 40  # Of a socket's 104 bytes on macOS, tools need the rest.


class SandboxTrial(NamedTuple):
    what: str
    script: str
    fix: str = _REPORT


def trials(policy: Policy, platform: str) -> list[SandboxTrial]:
    return [*_everywhere(), *(_macos(policy) if platform == "darwin" else ()), *_tools(policy)]


def script(chosen: list[SandboxTrial]) -> str:
    return "PATH=$PATH:/usr/bin:/bin\n" + "".join(
        f"said=$(/bin/sh -c {shlex.quote(trial.script)} 2>&1 </dev/null) || "
        f"printf '{_FAILED}%s %s\\n' {number} \"$(printf '%s\\n' \"$said\" | tail -n 3)\"\n"
        for number, trial in enumerate(chosen)
    )


def failures(chosen: list[SandboxTrial], output: str) -> Iterator[tuple[SandboxTrial, str]]:
    """Each with its last words."""
    for number, said in re.findall(rf"{_FAILED}(\d+) ([^{_FAILED}]*)", output):
        yield chosen[int(number)], said.strip()


def _everywhere() -> Iterator[SandboxTrial]:
    yield SandboxTrial("write in its home", 'mkdir -p "$HOME/.trial"')
    yield SandboxTrial("use mktemp", 'file=$(mktemp) && echo > "$file" && rm "$file"')
    for name, agent in AGENTS.items():
        for variable in agent.tmp_variables:
            yield SandboxTrial(
                f"make {name}'s temporary folder", f'mkdir "${variable}/{name}-trial"'
            )
    yield SandboxTrial("name a socket in $TMPDIR", f'[ "${{#TMPDIR}}" -le {_LONGEST_TMPDIR} ]')
    yield SandboxTrial(
        "read the repository with git", "git log -1 --format=%H && git status --short"
    )
    yield SandboxTrial(
        "list the folders above its worktree, as Bun does",
        'while [ "$PWD" != / ]; do cd .. && ls > /dev/null || exit; done',
    )
    ask = '[ -z "$AGENTFLOW_PROXY" ] || ! command -v curl || curl -fsS "$AGENTFLOW_PROXY"'
    yield SandboxTrial("reach its proxy", ask, 'Report this; until then, set `network = "open"`.')
    for shell in ("bash", "zsh"):
        command = shlex.quote("cat <<END\ntext\nEND")
        yield SandboxTrial(
            f"write a here-document in {shell}", f"! command -v {shell} || {shell} -c {command}"
        )


def _macos(policy: Policy) -> Iterator[SandboxTrial]:
    library = shlex.quote(os.path.expanduser("~/Library"))
    yield SandboxTrial("use xcrun", "! xcode-select -p || ! xcrun --find git 2>&1 | grep error")
    yield SandboxTrial(
        "be kept from ~/Library", f"! ls {library}/Preferences > /dev/null", "Report this."
    )
    yield SandboxTrial(
        "be kept from the keychain",
        f"! security dump-keychain {library}/Keychains/login.keychain-db | grep -q ^class:",
        "Report this.",
    )
    for name, agent in AGENTS.items():
        if agent.starts_unprepared and any(r.provider == name for r in policy.routes.values()):
            yield SandboxTrial(f"start {name}", f"! command -v {name} || {name} --version")


def _tools(policy: Policy) -> Iterator[SandboxTrial]:
    """One that is not found may be something that `setup` installs."""
    fix = "If it works in your shell, name the folder that it needs in `sandbox.readable`."
    for tool in dict.fromkeys(_TOOLS.findall(f"{policy.setup} {policy.verify}")):
        option = "version" if tool == "go" else "--version"
        yield SandboxTrial(
            f"start {tool}", f"! command -v {tool} > /dev/null || {tool} {option}", fix
        )
