"""A first policy and a first plan, as text."""

import tomllib
from pathlib import Path
from textwrap import indent
from typing import Any

from agentflowctl import agents
from agentflowctl.checkout import toml_pairs
from agentflowctl.ecosystems.commands import Commands

USER_POLICY = "~/.config/agentflow/policy.toml"

# Each key's comment, and what is shown when nothing was found.
_KEYS: dict[str, tuple[str, Any]] = {
    "setup": ("Prepares worktrees, in the sandbox. What it makes is kept.", "make deps"),
    "verify": ("Must pass on the base, and for everything that lands.", "make test"),
    "shared": ("Any task may change these; a change makes `setup` run again.", ["deps.lock"]),
    "regenerate": ("Rebuilds the shared files after a conflict, without an agent.", "make lock"),
}
_ROUTES = {
    "coding": "Writes the code, and drafts plans. The model is an exact id, never an alias.",
    "review": "Judges work that no check proves, and tasks with `review = true`.",
}
_HEAD = """\
# Who may work on this repository, with what, and within which limits.
# Approval pins this file. `agentflowctl schema policy` lists every key.
"""
_MORE_KEYS = """\
# max_workers = 4            # agents at once
# copy_ignored = [".env"]    # ignored files that every worktree needs
"""
_SANDBOX = "[sandbox]                  # runs see their worktree and your toolchains, and these"
_MORE_TABLES = """\
# [permissions]
# push = true                # the daemon may push the staging branch and open its pull request

{sandbox}
# writable = ["/srv/fixtures"]
# env = ["DATABASE_URL"]

# [limits]
# timeout = "2h"             # for one run of an agent
# spend_usd = 20             # start nothing new past this list price
"""


def policy(commands: Commands, provider: str, reviewer: str) -> str:
    parts = [_HEAD]
    for key, (comment, example) in _KEYS.items():
        line = toml_pairs({key: getattr(commands, key)}) or "# " + toml_pairs({key: example})
        parts.append(f"# {comment}\n{line}")
    parts.append(_MORE_KEYS)
    for name, agent in (("coding", provider), ("review", reviewer)):
        parts.append(f"# {_ROUTES[name]}\n{_route(name, agent)}")
    opened = toml_pairs({"readable": commands.readable}).strip()
    sandbox = f"{_SANDBOX}\n{opened}" if opened else f'# {_SANDBOX}\n# readable = ["../lib"]'
    return "\n".join([*parts, _MORE_TABLES.replace("{sandbox}", sandbox)])


def user_routes() -> dict[str, dict[str, Any]]:
    """The daemon reports a faulty file, so here it only counts as empty."""
    try:
        routes = tomllib.loads(Path(USER_POLICY).expanduser().read_text("utf-8-sig"))["routes"]
        return {name: dict(keys) for name, keys in routes.items()}
    except (OSError, ValueError, KeyError, TypeError, AttributeError):
        return {}


def _route(name: str, provider: str) -> str:
    """With no provider, the user's own routes are used."""
    if provider:
        return f"[routes.{name}]\n{agents.route(provider)}"
    own = user_routes()
    keys = {key: value for key, value in own.get(name, own["coding"]).items() if key != "roles"}
    table = f"[routes.{name}]\n{toml_pairs(keys)}"
    return f"# Taken from {USER_POLICY}:\n{indent(table, '# ')}" if name in own else table


def default_provider() -> str | None:
    """Empty when the user's own policy has a coding route; None when there is no agent."""
    return "" if "coding" in user_routes() else next(iter(agents.installed()), None)
