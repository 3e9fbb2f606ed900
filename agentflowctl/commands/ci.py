"""Looking at GitHub's workflows, and replacing a failed gate."""

import json
import time
from typing import Annotated, Any, NoReturn

import typer

from agentflowctl import calls
from agentflowctl.cli import DecisionRef, Reason, command, family, moment
from agentflowctl.client import Finished, selection

Once = Annotated[bool, typer.Option("--once", help="Look once, and do not wait.")]
Deadline = Annotated[str, typer.Option(metavar="TIME", help="When to stop waiting: 30m, or 07:00.")]
_LONGEST_PAUSE = 15

family("ci", "Watch GitHub's workflows, and replace a failed gate.")


@command("ci watch-commit", "--sha FULL_SHA --workflow ci.yml --workflow release.yml --once")
def watch_commit(
    sha: Annotated[str, typer.Option(help="The commit's full SHA.")],
    workflows: Annotated[
        list[str],
        typer.Option(
            "--workflow", "--workflow-id", help="A required workflow's file, name or id. Repeat it."
        ),
    ],
    repo: Annotated[
        str | None, typer.Option(metavar="OWNER/NAME", help="Default: the remote's.")
    ] = None,
    deadline: Deadline = "1h",
    once: Once = False,
) -> None:
    """Say whether these workflows passed on one commit. It only reads."""
    body = {"sha": sha, "workflows": workflows, "repository": repo, "deadline": moment(deadline)}
    _follow("ci/watch-commit", body, once)


@command("ci watch", "--gate ci --once")
def watch(
    gate: Annotated[
        str | None, typer.Option("--gate", "--bead", help="Default: the oldest open gate.")
    ] = None,
    pr: Annotated[int | None, typer.Option(help="The pull request that it must be on.")] = None,
    deadline: Deadline = "1h",
    once: Once = False,
) -> None:
    """Watch a gate and its pull request's head. A pass closes the gate."""
    _follow("ci/watch", {"gate": gate, "pull": pr, "deadline": moment(deadline)}, once)


@command("ci supersede", '--gate ci --successor ci-2 --reason "Fixed in the next commit"')
def supersede(
    gate: Annotated[str, typer.Option("--gate", "--bead", help="The gate that failed.")],
    successor: Annotated[str, typer.Option(help="A gate that passed on a later commit.")],
    reason: Reason = "",
    decision_ref: DecisionRef = "",
) -> None:
    """Let a later pass stand in for a failed gate. The failure stays on record."""
    decision = calls.decision(reason, decision_ref)
    calls.change("ci/supersede", gate=gate, successor=successor, **decision)


def _follow(path: str, body: dict[str, Any], once: bool) -> NoReturn:
    pause, shown = 0.5, None
    while True:
        reply = calls.post(path, body, as_data=True)
        report = calls.data(reply)
        if report["text"] != shown and not selection.json:
            print(shown := report["text"], flush=True)
        if once or report["settled"]:
            if selection.json:
                print(json.dumps(report))
            raise Finished(reply.exit_status)
        body["gate"] = report["gate"]  # The default could change to another gate meanwhile.
        time.sleep(pause := min(2 * pause, _LONGEST_PAUSE))
