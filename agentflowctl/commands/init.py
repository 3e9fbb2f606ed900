"""Making a repository ready: its policy, the skills for chats, and the schemas for editors."""

import json
import os
import shlex
import sys
from collections.abc import Iterator
from contextlib import suppress
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from agentflowctl import agents, calls, ecosystems, first_policy
from agentflowctl.checkout import DATA, POLICY, OwnersCheckout
from agentflowctl.cli import command
from agentflowctl.client import Finished, fail, selection
from agentflowctl.commands.doctor import shell
from agentflowctl.commands.login import login

if TYPE_CHECKING:
    Agent = str
else:
    Agent = Literal[tuple(agents.AGENTS)]

_EXAMPLE = ".agentflow/example-plan.toml"
_NEXT = """
Next, any of:
  agentflowctl do "fix X"              one task, one confirmation
  agentflowctl plan draft "GOAL"       an agent writes a plan for you to approve
  agentflowctl plan check {example}
  agentflowctl install                 skills for your own chats"""


@command("init", "--provider claude --reviewer codex")
def init(
    provider: Annotated[Agent | None, typer.Option(help="Default: the first one found.")] = None,
    reviewer: Annotated[Agent | None, typer.Option(help="Default: the same agent.")] = None,
) -> None:
    """Find your agents and test commands, and write a policy. Overwrites nothing."""
    checkout, installed = OwnersCheckout.selected(), agents.installed()
    if not checkout.tracked:
        fail("Commit the project first: `init` reads, and workers get, only what is in git.")
    commands = ecosystems.detect(checkout)
    writer = provider or first_policy.default_provider()
    writer = next(iter(agents.AGENTS)) if writer is None else writer
    files = {
        POLICY: first_policy.policy(commands, writer, reviewer or writer),
        _EXAMPLE: (DATA / "example-plan.toml").read_text(),
    }
    kept = [name for name in files if checkout.has(name)]
    if POLICY not in kept:
        found = {
            "agents": ", ".join(installed) or f"none on PATH: install {agents.NAMES}",
            "routes": f"{writer} writes, {reviewer or writer} reviews"
            if writer
            else f"from {first_policy.USER_POLICY}",
            "project": commands.tool or "no known tool",
            "setup": commands.setup,
            "verify": commands.verify or f"no test command found: write one in {POLICY}",
            "shared": ", ".join(commands.shared),
            "readable": ", ".join(commands.readable),
        }
        calls.tell("".join(f"{name:8} {value}\n" for name, value in found.items() if value))
    for name, content in files.items():
        if name not in kept:
            checkout.add(name, content)
        calls.tell(f"Kept {name}, which was there." if name in kept else f"Wrote {name}")
    faults = _offer_logins(installed)
    if faults:
        calls.tell("\nBefore anything can run:\n" + "\n".join(f"  {fault}" for fault in faults))
    calls.tell(_NEXT.format(example=shlex.quote(os.path.relpath(checkout.top / _EXAMPLE))))
    if selection.json:
        outcome = {"written": [name for name in files if name not in kept], "kept": kept}
        print(json.dumps(outcome | {"agents": installed, "faults": faults} | vars(commands)))


def _offer_logins(installed: list[str]) -> list[str]:
    """Gives what `doctor` still finds to mend."""
    faults = _faults()
    for name in installed:
        needed = name in faults.values()
        question = f"\nWorkers get a {name} login of their own, apart from yours. Sign in now?"
        if needed and sys.stdin and sys.stdin.isatty() and calls.agrees(question):
            with suppress(Finished):
                login(name)
            faults = _faults()
    return list(faults)


def _faults() -> dict[str, str | None]:
    """Each with the agent whose login would mend it."""
    findings = calls.fetch("doctor", {"caller": shell()})["findings"]
    return {each["message"]: each["login"] for each in findings if each["status"] == "fault"}


@command("install", "--dry-run")
def install(
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only say what it would do.")] = False,
) -> None:
    """Put the bundled skills in .agents/skills, for chats and tasks. Overwrites nothing."""
    checkout, steps = OwnersCheckout.selected(), []
    for name, content in _skill_files(checkout):
        if not checkout.has(name):
            action = "would write" if dry_run else "wrote"
            if not dry_run:
                checkout.add(name, content)
        else:
            action = "up to date" if checkout.read(name) == content else "kept yours"
        steps.append({"path": name, "action": action})
        calls.tell(f"{action:11}  {name}")
    if any(step["action"] == "wrote" for step in steps):
        calls.tell("\nCommit them: a task's `skills` are pinned from commits.")
    if selection.json:
        print(json.dumps({"files": steps}))


def _skill_files(checkout: OwnersCheckout) -> Iterator[tuple[str, str]]:
    for source in sorted((DATA / "skills").glob("*/SKILL.md")):
        name, text = source.parent.name, source.read_text("utf-8")
        home = f".agents/skills/{name}/SKILL.md"
        yield home, text
        for folder in (each for agent in agents.AGENTS.values() for each in agent["adapters"]):
            adapter, top = f"{folder}/{name}/SKILL.md", "../" * (folder.count("/") + 2)
            # A folder that links to the shared one needs none.
            if (checkout.top / adapter).resolve() != (checkout.top / home).resolve():
                front = (checkout.read(home) or text).partition("\n---\n")[0]
                front = front if front.startswith("---\n") else text.partition("\n---\n")[0]
                yield adapter, f"{front}\n---\n\nRead [{home}]({top}{home}), and follow it.\n"


@command("schema", "plan")
def schema(
    kind: Annotated[Literal["plan", "policy", "result"], typer.Argument(metavar="KIND")],
) -> None:
    """Print the JSON Schema of a plan, a policy or a worker's result."""
    print((DATA / "schemas" / f"{kind}.json").read_text(), end="")
