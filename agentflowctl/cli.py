"""The command line. Each module under `commands` adds its commands to `app`."""

import functools
import importlib
import inspect
import io
import pkgutil
import re
import sys
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime, time, timedelta
from typing import Annotated, Any, TypeVar

import typer

from agentflowctl import __version__, client

Function = TypeVar("Function", bound=Callable[..., Any])

# The help's groups, and the order of the commands in each.
GROUPS = {
    "Setting up": "demo init login doctor install schema service shutdown",
    "Planning": "plan approve",
    "Running": "do run start wait pause resume cancel",
    "Looking": "status watch events logs diff why attach audit report",
    "Deciding": "requests answer retry recheck skip reject waive",
    "Finishing": "sync land clean",
    "Advanced": "takeover rotate acceptance handoff ci native budget usage",
}
_GROUP_OF = {name: group for group, names in GROUPS.items() for name in names.split()}


class _PlainFlags:
    def format_help(self: Any, ctx: Any, formatter: Any) -> None:
        """Typer writes `--yes <bool>`, as if a flag took a value."""
        for each in self.get_params(ctx):
            if isinstance(each, typer.core.TyperOption) and each.is_flag:
                each.metavar = ""
        super().format_help(ctx, formatter)  # type: ignore[misc]


class _Command(_PlainFlags, typer.core.TyperCommand): ...


class _Family(_PlainFlags, typer.core.TyperGroup): ...


class _InHelpOrder(_Family):
    def list_commands(self, ctx: Any) -> list[str]:
        return sorted(self.commands, key=list(_GROUP_OF).index)


app = typer.Typer(
    cls=_InHelpOrder,
    help="Drives coding agents through an approved plan until its goal is proven done.",
    epilog="Exit status: 0 done or fine, 1 error or refusal, 2 not proven, 3 no daemon.",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
_families: dict[str, typer.Typer] = {}


def _root_ids(ctx: typer.Context, incomplete: str) -> list[str]:
    return [root["id"] for root in _status(ctx.params.get("root"), None)]


def _task_ids(ctx: typer.Context, incomplete: str) -> list[str]:
    found = _status(ctx.params.get("root"), ctx.params.get("workflow_root"))
    return list(dict.fromkeys(task["id"] for root in found for task in root["tasks"]))


def _status(folder: str | None, root: str | None) -> list[Any]:
    """For the shell to complete an id. It asks a running daemon, and never starts one."""
    client.selection.repo, client.selection.root = folder, root
    with suppress(client.NoDaemon):
        return list(client.read_within(2, "status", json=True).data().get("roots", []))
    return []


Yes = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask.")]
Task = Annotated[str, typer.Argument(help="A task's id.", metavar="TASK", autocompletion=_task_ids)]
OneTask = Annotated[
    str | None, typer.Argument(help="Only this task.", metavar="TASK", autocompletion=_task_ids)
]
Reason = Annotated[str, typer.Option(help="Why.")]
DecisionRef = Annotated[str, typer.Option(help="Where the decision is recorded.")]


def moment(text: str) -> float:
    """Unix time for `07:00` (the next one), `90m`, `8h`, or a date and time in ISO form."""
    now, text = datetime.now(), text.strip()
    try:
        if span := re.fullmatch(r"(\d{1,6}(?:\.\d+)?)([smh])", text):
            return now.timestamp() + float(span[1]) * {"s": 1, "m": 60, "h": 3600}[span[2]]
        if re.fullmatch(r"\d?\d:\d\d", text):
            today = datetime.combine(now, time.fromisoformat(text.zfill(5)))
            return (today if today > now else today + timedelta(days=1)).timestamp()
        return datetime.fromisoformat(text).timestamp()
    except ValueError:
        raise typer.BadParameter("write 07:00, 8h, or 2030-01-31T07:00") from None


Until = Annotated[
    float | None,
    typer.Option(parser=moment, metavar="TIME", help="Start nothing new after this: 07:00, or 8h."),
]


def _select(
    root: Annotated[
        str | None, typer.Option(metavar="DIR", help="The repository; default: the current one.")
    ] = None,
    workflow_root: Annotated[
        str | None,
        typer.Option(
            "--workflow-root",
            "-w",
            metavar="ID",
            help="The root, if ambiguous.",
            autocompletion=_root_ids,
        ),
    ] = None,
    json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
) -> None:
    client.selection.choose(root, workflow_root, json)


def _selecting(function: Callable[..., Any]) -> Callable[..., Any]:
    """The function, with the options that every command takes."""
    common, own = inspect.signature(_select).parameters, inspect.signature(function)

    @functools.wraps(function)
    def with_selection(**arguments: Any) -> None:
        _select(**{name: arguments.pop(name) for name in common})
        function(**arguments)

    parameters = [*own.parameters.values(), *common.values()]
    with_selection.__signature__ = own.replace(parameters=parameters)  # type: ignore[attr-defined]
    with_selection.__annotations__ = function.__annotations__ | _select.__annotations__
    return with_selection


def family(name: str, summary: str | None = None) -> typer.Typer:
    """A command that has commands of its own, such as `budget`."""
    if name not in _families:
        _families[name] = typer.Typer(cls=_Family, no_args_is_help=True)
        app.add_typer(_families[name], name=name, rich_help_panel=_GROUP_OF[name])
    if summary:
        _families[name].info.help = summary
    return _families[name]


def command(words: str, example: str = "") -> Callable[[Function], Function]:
    """Adds `agentflowctl WORDS`. The example is what follows those words."""

    def add(function: Function) -> Function:
        *parent, name = words.split()
        epilog = f"Example: agentflowctl {words} {example}"
        home, panel = (family(parent[0]), None) if parent else (app, _GROUP_OF[name])
        home.command(name, cls=_Command, epilog=epilog, rich_help_panel=panel)(_selecting(function))
        return function

    return add


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"agentflowctl {__version__}")
        raise client.Finished(0)


@app.callback()
@_selecting
def _main(
    version: Annotated[
        bool,
        typer.Option(
            "--version", callback=_print_version, is_eager=True, help="Print the version."
        ),
    ] = False,
) -> None:
    pass


def load_commands() -> None:
    from agentflowctl import commands

    for module in pkgutil.iter_modules(commands.__path__):
        importlib.import_module(f"{commands.__name__}.{module.name}")


def run() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # Not every locale has every character.
    load_commands()
    try:
        app(prog_name="agentflowctl")
    except client.NoDaemon:
        client.no_daemon()
    except SystemExit as exit:
        if isinstance(exit.code, str):
            client.fail(exit.code, reason="error")
        # The parser's status for bad usage is 2, which here means "not proven".
        raise client.Finished(1 if exit.code == 2 else exit.code or 0) from None
