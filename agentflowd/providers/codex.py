"""Codex CLI."""

import json
import re
import shlex
from collections.abc import Iterator, Mapping
from contextlib import suppress
from datetime import datetime
from pathlib import Path

from agentflowd.core.model import Route
from agentflowd.core.model.facts import TroubleKind, Usage
from agentflowd.core.model.route_rules import RouteRules
from agentflowd.ports import Job
from agentflowd.providers.agent import Agent, cleared, secret_names
from agentflowd.providers.base import Folders, Invocation, Markers
from agentflowd.providers.output import (
    Event,
    Reading,
    describe_message,
    excerpt,
    json_in,
    kind_of_status,
    total,
    trouble,
)

_SETTINGS = {
    "approval_policy": "never",
    "agents.enabled": False,
    "analytics.enabled": False,
    "web_search": "disabled",
    "allow_login_shell": False,  # Its profile would replace the approved PATH.
    "check_for_update_on_startup": False,
    "cli_auth_credentials_store": "file",
    "features.apps": False,
    "features.hooks": False,
    "features.plugins": False,
    "features.shell_snapshot": False,  # It would write the environment, keys too, to the home.
    "features.unbounded_connection_retries": False,
}
_CALL = r'","item":\{"id":"[^"]*","type":"(command_execution|mcp_tool_call)"'
_MARKERS = Markers(
    tool_opened=r'^\{"type":"item\.started' + _CALL,
    tool_closed=r'^\{"type":"item\.completed' + _CALL,
    answered=r'^\{"type":"turn\.completed"',
)
# Codex's error events hold only prose. The first match decides, then any HTTP status.
_KINDS: tuple[tuple[TroubleKind, str], ...] = (
    ("usage-limit", r"hit your usage limit|quota exceeded|out of credits|spend cap|rate limit"),
    ("login", r"could not be refreshed|sign in again|missing environment variable"),
    ("unknown-model", r"model_not_found|model .{0,100}(does not exist|is not supported)"),
    ("unknown-model", r"is not supported with the .{0,100} model"),
    ("outage", r"high demand|at capacity|overloaded|stream disconnected|connection failed"),
    ("outage", r"timed out|error sending request|error while reading the server response"),
)
_RESET = re.compile(r"try again at (?:(\w{3} \d+)\w\w, (\d{4}) )?(\d+:\d\d [AP]M)", re.IGNORECASE)


class Codex(Agent):
    name = "codex"
    rules = RouteRules(
        model="gpt-6-sol",
        options="--model --profile --oss --local-provider --cloud --remote --trust --sandbox --cd "
        "--approve-for-me --dangerously-bypass-hook-trust --worktree --ephemeral --output-schema "
        "-m -p -s -C",
        variables=r"CODEX_HOME|CODEX_SQLITE_HOME",
        settings=r"(model|model_reasoning_effort|model_catalog_json|profiles?|agents|projects|hooks"
        r"|sandbox_mode|approval_policy|features(?!\.)|(features\.)?multi_agent\w*)(\..*)?",
        setting_options=("-c", "--config", "--enable"),
    )
    transcript = "sessions/*/*/*/rollout-*-{}.jsonl*"
    login_file = "auth.json"
    login_variables = first_env = ("CODEX_API_KEY", "CODEX_ACCESS_TOKEN")
    # It takes its server only as an option. A login's token is never sent to another one.
    first_args = (
        (("CODEX_API_KEY", "OPENAI_BASE_URL"), ("-c", "openai_base_url={OPENAI_BASE_URL}")),
    )
    skills = (".codex/skills",)
    telemetry = ("ab.chatgpt.com",)

    def hosts(self, route: Route, named: Mapping[str, str]) -> Iterator[str]:
        if not any("base_url" in word and "chatgpt_" not in word for word in route.args):
            yield "api.openai.com"
        if "CODEX_API_KEY" not in named:
            yield from ("chatgpt.com", "auth.openai.com")

    def launch(self, job: Job, folders: Folders, environment: Mapping[str, str]) -> Invocation:
        schema = folders.files / "answer.schema.json"
        schema.write_text(json.dumps(job.answer_schema))
        saved = self.saved(job.resume, folders)
        argv = (
            *("codex", "exec", "--json", "--output-schema", str(schema), "--skip-git-repo-check"),
            *("--ignore-user-config", "--ignore-rules", *_options(job.route, folders)),
            *(("resume", saved) if saved else ()),
            "-",
        )
        return self._invocation(argv, folders)

    def attach(
        self, route: Route, session: str | None, folders: Folders, environment: Mapping[str, str]
    ) -> Invocation:
        saved = self.saved(session, folders)
        argv = ("codex", *(("resume", saved) if saved else ()), "--no-daemon")
        return self._invocation((*argv, *_options(route, folders)), folders)

    def _invocation(self, argv: tuple[str, ...], folders: Folders) -> Invocation:
        cleared(folders.home / self.login_file).symlink_to(folders.login / self.login_file)
        env = {"CODEX_HOME": str(folders.home)}
        return Invocation(argv, env, writable=(folders.login,), markers=_MARKERS)

    def login(self, login: Path) -> Invocation:
        script = (
            "codex login -c cli_auth_credentials_store=file ${SSH_CONNECTION:+--device-auth}"
            ' && rm -f "$1" && mv "$CODEX_HOME/auth.json" "$1"'
        )
        return self.sign_in(login, script, "CODEX_HOME")

    def login_fault(self, route: Route, login: Path, environment: Mapping[str, str]) -> str | None:
        if any(re.search(r"\bmodel_provider\s*=", word) for word in route.args):
            return None  # Another server, with its own idea of a key.
        return super().login_fault(route, login, environment)

    def read(self, event: Event, reading: Reading, job: Job, now: float) -> None:
        match event:
            case {"type": "thread.started", "thread_id": str(session)}:
                reading.session = session
            case {"type": "item.completed", "item": {"type": "error", "message": str(message)}}:
                if rerouted := re.match(r"model rerouted: \S+ -> (\S+)", message):
                    reading.served = rerouted[1]
            case {"type": "item.started" | "item.completed", "item": dict(item)}:
                reading.note_reply()
                if item.get("type") == "agent_message":
                    reading.message = str(item.get("text"))
            case {"type": "error", "message": str(message)}:
                reading.retrying = trouble(_kind(message) or "outage", message)
            case {"type": "turn.failed", "error": {"message": str(message)}}:
                reading.failure = trouble(_kind(message), message)
                reading.resets_at = _reset(message, now)
            case {"type": "turn.completed", "usage": usage}:
                reading.note_reply()
                reading.answer = json_in(reading.message)
                reading.usage = Usage(
                    input_tokens=total([usage], "input_tokens"),
                    cached_tokens=total([usage], "cached_input_tokens"),
                    output_tokens=total([usage], "output_tokens"),
                )

    def describe(self, event: Event) -> str | None:
        match event.get("type"), event.get("item", event):
            case "thread.started", _:
                return "Codex started"
            case "item.started", {"command": str(command)}:
                return f"$ {_script(command)}"
            case "item.started", {"type": "mcp_tool_call", "tool": str(tool)}:
                return tool
            case "item.completed", {"aggregated_output": str(output)}:
                return excerpt(output)
            case "item.completed", {"type": "agent_message", "text": str(text)}:
                return describe_message(text)
            case "item.completed", {"type": "file_change", "changes": list(changes)}:
                edits = (change for change in changes if isinstance(change, dict))
                return "\n".join(f"{e.get('kind')} {e.get('path')}" for e in edits)
            case _, {"type": "error", "message": str(message)}:
                return f"error: {message}"
        return None


AGENT = Codex()


def _script(command: str) -> str:
    """Without the shell that Codex puts around every command."""
    with suppress(ValueError):
        match shlex.split(command):
            case [shell, "-c" | "-lc", script] if shell.endswith("sh"):
                return script
    return command


def _options(route: Route, folders: Folders) -> list[str]:
    settings = _SETTINGS | {
        "model_reasoning_effort": route.effort,
        "shell_environment_policy.exclude": secret_names(route),
    }
    options = [f"--model={route.model}", "--sandbox=danger-full-access", f"--cd={folders.seen_as}"]
    options += (f"--config={key}={json.dumps(value)}" for key, value in settings.items())
    return [*options, *route.args]


def _kind(message: str) -> TroubleKind | None:
    for kind, pattern in _KINDS:
        if re.search(pattern, message, re.IGNORECASE):
            return kind
    status = re.search(r"status:? (\d{3})\b", message)
    return kind_of_status(int(status[1])) if status else None


def _reset(message: str, now: float) -> float | None:
    """Codex gives the minute in local time, and leaves out the date when it is today's."""
    found = _RESET.search(message)
    if not found:
        return None
    today = datetime.fromtimestamp(now - 60).strftime("%b %d %Y")  # Midnight may just have passed.
    day = f"{found[1]} {found[2]}" if found[1] else today
    try:
        return datetime.strptime(f"{day} {found[3]}", "%b %d %Y %I:%M %p").timestamp() + 60
    except ValueError:
        return None
