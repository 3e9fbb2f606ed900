"""Holds the help, the reference and the skills to the commands that exist."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
import typer

from agentflowctl import cli
from agentflowctl.checkout import DATA
from tests.support.daemon import task
from tests.support.tools import system_tool

DOCS = Path(__file__).parents[2] / "docs"


@pytest.fixture(scope="module")
def commands():
    def leaves(group, words):
        for name, each in group.commands.items():
            if hasattr(each, "commands"):
                yield from leaves(each, [*words, name])
            else:
                yield " ".join([*words, name]), each

    cli.load_commands()
    return dict(leaves(typer.main.get_command(cli.app), []))


def named_by(usage, commands):
    """The command of a usage line, all of whose options it must have."""
    name = next((each for each in commands if f"{usage} ".startswith(f"{each} ")), None)
    assert name, f"no such command: {usage}"
    options = {option for parameter in commands[name].params for option in parameter.opts}
    assert set(re.findall(r"(?<![\w-])--?[a-z][\w-]*", usage)) <= options, usage
    return name


def test_each_commands_help_has_an_example_that_parses(commands):
    for name, command in commands.items():
        example = command.epilog.removeprefix(f"Example: agentflowctl {name}")

        assert example != command.epilog and command.help
        command.make_context(name, shlex.split(example))


def test_help_shows_no_value_after_a_flag(commands, capsys):
    commands["run"].make_context("run", []).get_help()

    assert re.search(r"--yes +-y +Do not ask", capsys.readouterr().out)


def test_the_reference_lists_exactly_the_commands_that_exist(commands):
    usages = re.findall(r"^\| `([a-z][^`]*)`", (DOCS / "commands.md").read_text(), re.MULTILINE)

    listed = [named_by(usage, commands) for usage in usages]

    assert sorted(listed) == sorted(commands), "give each command one row in docs/commands.md"


def test_skills_and_guides_use_only_commands_that_exist(commands):
    pages = [*DATA.glob("skills/*/SKILL.md"), DOCS / "chats.md", DOCS / "first-workflow.md"]
    text = "\n".join(page.read_text("utf-8") for page in pages)

    usages = re.findall(r"`agentflowctl ([a-z][^`]*)`", text)

    assert {"native accept", "rotate"} <= {named_by(usage, commands) for usage in usages}


# Each loads the script that the client prints, and asks the shell what it would offer for $LINE.
COMPLETING = {
    "bash": """eval "$(agentflowctl --show-completion)"; set -f; COMP_WORDS=($LINE)
        COMP_CWORD=$((${#COMP_WORDS[@]} - 1)); _agentflowctl_completion agentflowctl
        echo "${COMPREPLY[@]}" """,
    "fish": 'agentflowctl --show-completion | source; complete -C "$LINE" | cut -f1',
}


@pytest.mark.parametrize(
    ("shell", "line", "offered"),
    [
        ("bash", "plan d", ["draft"]),
        ("bash", "why ba", ["backoff", "banner"]),
        ("bash", "status -w g", ["goal"]),
        ("fish", "logs b", ["backoff", "banner"]),
    ],
)
@pytest.mark.sample("why", "fish")
def test_a_shell_completes_commands_and_ids(project, shell, line, offered):
    project.approve(task("backoff"), task("banner"), task("docs"))
    path = f"{Path(sys.executable).parent}:{project.daemon.env['PATH']}"
    env = project.daemon.env | {"PATH": path, "LINE": f"agentflowctl {line}"}

    argv = [system_tool(shell), "-c", COMPLETING[shell]]
    output = subprocess.check_output(argv, cwd=project.repo.path, env=env, text=True)

    assert output.split() == offered
