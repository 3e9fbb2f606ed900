"""GitHub Copilot CLI."""

import os
import re
import shutil
import subprocess
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from uuid import NAMESPACE_URL, uuid5

from agentflowd import durable
from agentflowd.core.common import digest
from agentflowd.core.model import Route
from agentflowd.core.model.facts import TroubleKind, Usage
from agentflowd.core.model.route_rules import RouteRules
from agentflowd.ports import Job, Unavailable
from agentflowd.providers.agent import Agent, cleared, read_left, secret_names
from agentflowd.providers.base import Folders, Invocation, Markers, Observed
from agentflowd.providers.output import (
    Event,
    Reading,
    describe_call,
    describe_message,
    excerpt,
    json_in,
    json_object,
    kind_of_status,
    total,
    trouble,
)

_OPTIONS = (
    "--allow-all",
    "--excluded-tools=task,list_agents,read_agent,write_agent",
    "--disable-builtin-mcps",
    "--no-auto-update",
    "--no-remote-export",
)
_TOKEN = "COPILOT_GITHUB_TOKEN"
# Workers cannot reach the keychain, so the login is kept in a file.
_NO_KEYCHAIN = {"COPILOT_DISABLE_KEYTAR": "1"}
# Copilot has no option to ignore these, and an earlier run could have written them.
_USER_CONFIGURATION = ("config.json", "settings.json", "mcp-config.json", "hooks", "extensions")
_MARKERS = Markers(
    tool_opened=r'^\{"type":"tool\.execution_start"',
    tool_closed=r'^\{"type":"tool\.execution_complete"',
    answered=r'^\{"type":"result"',
)
_KINDS: dict[str, TroubleKind] = {
    "authentication": "login",
    "authorization": "login",
    "quota": "usage-limit",
    "rate_limit": "usage-limit",
}
# What Copilot says on standard error when it gives up before its first event.
_REFUSALS: tuple[tuple[TroubleKind, str], ...] = (
    ("outage", r"Error: .*(could not be validated|Failed to load models)"),
    ("login", r"Error: (No authentication information|Authentication failed)"),
    ("unknown-model", r"Error: Model .* (is not available|does not support)"),
)


class Copilot(Agent):
    name = "copilot"
    rules = RouteRules(
        model="gpt-5.4",
        options="--model --reasoning-effort --effort --auto-tier --agent --fleet --plugin-dir "
        "--config-dir --trust-folder --available-tools --excluded-tools --output-format "
        "--usage-output-file --prompt --interactive --resume --continue --session-id --connect "
        "--worktree --acp -p -i -r -C",
        variables=r"COPILOT_\w*MODEL\w*|COPILOT_(AUTO_TIER|ALLOW_ALL|HOME|PROVIDERS_CONFIG)",
    )
    transcript = "session-state/{}/events.jsonl"
    login_file = "config.json"
    login_variables = (_TOKEN, "GH_TOKEN", "GITHUB_TOKEN", "COPILOT_PROVIDER_BASE_URL")
    first_env = (
        *(_TOKEN, "COPILOT_OFFLINE", "COPILOT_PROVIDER_API_KEY", "COPILOT_PROVIDER_BASE_URL"),
        *("COPILOT_PROVIDER_BEARER_TOKEN", "COPILOT_PROVIDER_TYPE", "COPILOT_PROVIDER_WIRE_API"),
    )
    skills = (".github/skills",)
    telemetry = (
        *("collector.github.com", "default.exp-tas.com"),
        *("copilot-telemetry.githubusercontent.com", "telemetry.*githubcopilot.com"),
    )
    starts_unprepared = False

    def hosts(self, route: Route, named: Mapping[str, str]) -> Iterator[str]:
        if "COPILOT_PROVIDER_BASE_URL" not in named:
            if host := named.get("COPILOT_GH_HOST") or named.get("GH_HOST"):
                name = host.rpartition("://")[2].rstrip("/")
                yield from (name, f"*.{name}")
            yield from ("*.githubcopilot.com", "api.github.com", "github.com")

    def launch(self, job: Job, folders: Folders, environment: Mapping[str, str]) -> Invocation:
        session = self.attach(job.route, job.resume, folders, environment)
        argv = (
            *session.argv,
            *(() if self.saved(job.resume, folders) else (f"--session-id={_new_session(job)}",)),
            *("--output-format=json", "--no-ask-user"),
            f"--usage-output-file={_usage_file(job, folders)}",
            *job.route.args,
        )
        return replace(session, argv=argv)

    def attach(
        self, route: Route, session: str | None, folders: Folders, environment: Mapping[str, str]
    ) -> Invocation:
        _unpack(folders.cache, environment.get("PATH", os.defpath))
        for name in _USER_CONFIGURATION:
            cleared(folders.home / name)
        saved = self.saved(session, folders)
        argv = (
            *("copilot", f"--model={route.model}", f"--reasoning-effort={route.effort}"),
            *("-C", str(folders.seen_as), *_OPTIONS),
            *(f"--secret-env-vars={name}" for name in (_TOKEN, *secret_names(route))),
            *((f"--resume={saved}",) if saved else ()),
        )
        env = {
            "COPILOT_HOME": str(folders.home),
            "COPILOT_PKG_CACHE_HOME": str(folders.cache),
            "COPILOT_DISABLE_LOGIN_SHELL_ENV": "1",  # It would reorder the approved PATH.
        }
        # Through a link, Copilot would replace it with a copy of the login file.
        if not self.has_key(route, environment):
            env |= _stored_token(folders.login / self.login_file)
        return Invocation(argv, env | _NO_KEYCHAIN, readable=(folders.cache,), markers=_MARKERS)

    def login(self, login: Path) -> Invocation:
        script = (
            """echo '{"storeTokenPlaintext": true}' >"$COPILOT_HOME/settings.json" """
            '&& copilot login && mv "$COPILOT_HOME/config.json" "$1"'
        )
        return self.sign_in(login, script, "COPILOT_HOME", **_NO_KEYCHAIN)

    def observe(
        self, job: Job, folders: Folders, lines: Iterable[bytes], *, ending: str, now: float
    ) -> Observed:
        observed = super().observe(job, folders, lines, ending=ending, now=now)
        # Only the last event names the session, and a killed run has none.
        session = observed.session or self.saved(_new_session(job), folders)
        return replace(observed, session=session, usage=_usage(_usage_file(job, folders)))

    def read(self, event: Event, reading: Reading, job: Job, now: float) -> None:
        match event:
            case {"type": "stderr", "text": str(line)} if not reading.replied:
                kind = next((kind for kind, start in _REFUSALS if re.match(start, line)), None)
                reading.failure = reading.failure or trouble(kind, line)
            case {"type": "assistant.message", "data": {"content": str(text)} as message}:
                reading.note_reply()
                reading.message = "" if message.get("toolRequests") else text
            case {"type": "model.call_failure", "data": dict(call)}:
                kind = kind_of_status(call.get("statusCode")) or "outage"
                reading.retrying = trouble(kind, str(call.get("errorMessage")))
            case {"type": "session.error", "data": {"message": str(message)} as error}:
                kind = _KINDS.get(str(error.get("errorType"))) or _kind_of_query(error, reading)
                reading.failure = trouble(kind, message)
            case {"type": "result", "sessionId": str(session)}:
                reading.session = session
                reading.answer = json_in(reading.message)

    def describe(self, event: Event) -> str | None:
        match event.get("type"), event.get("data"):
            case "user.message", _:
                return "Copilot started"
            case "assistant.message", {"content": str(text)}:
                return describe_message(text)
            case "tool.execution_start", {"toolName": str(tool), **call}:
                return describe_call(tool, call.get("arguments"))
            case "tool.execution_complete", (
                {"result": {"content": str(output)}} | {"error": {"message": str(output)}}
            ):
                return excerpt(output)
            case "assistant.turn_retry", {"reason": str(reason)}:
                return f"retrying after an error: {reason}"
            case "session.error", {"message": str(message)}:
                return f"error: {message}"
        return None


AGENT = Copilot()


def _kind_of_query(error: Event, reading: Reading) -> TroubleKind | None:
    if error.get("errorCode") == "model_not_supported":
        return "unknown-model"
    if "statusCode" in error:
        return kind_of_status(error["statusCode"])
    return "outage" if error.get("errorType") == "query" and reading.retrying else None


def _stored_token(config: Path) -> dict[str, str]:
    match json_object(re.sub(rb"(?m)^\s*//.*", b"", durable.read(config))):
        case {"authTokens": dict(tokens), "lastLoggedInUser": {"host": host, "login": user}}:
            match tokens.get(f"{host}:{user}"):
                case {"token": str(token)}:
                    return {_TOKEN: token}
    return {}


def _new_session(job: Job) -> str:
    """One for each run: Copilot resumes an id that it knows, even that of a damaged session."""
    return str(uuid5(NAMESPACE_URL, f"{job.session}/{job.launch}/{job.run}"))


def _usage_file(job: Job, folders: Folders) -> Path:
    return folders.home / f"usage-{_new_session(job)}.json"


def _usage(path: Path) -> Usage | None:
    match json_object(read_left(path)):
        case {"modelMetrics": dict(models)} if models:
            counts = [model.get("usage") for model in models.values() if isinstance(model, dict)]
            return Usage(
                input_tokens=total(counts, "inputTokens"),
                cached_tokens=total(counts, "cacheReadTokens"),
                output_tokens=total(counts, "outputTokens"),
            )
    return None


def _unpack(cache: Path, path: str) -> None:
    """Have Copilot unpack itself, once a version: workers share the copy, so none may write it."""
    program = shutil.which("copilot", path=path)
    if program is None:
        return
    installed = os.stat(program)
    stamp = cache / digest(f"{os.path.realpath(program)} {installed.st_ctime_ns}")[-16:]
    if stamp.exists():
        return
    env = {"PATH": path, "HOME": str(cache), "COPILOT_PKG_CACHE_HOME": str(cache)}
    try:
        subprocess.run(
            [program, "--no-auto-update", "--version"],
            env=env,
            cwd=cache,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=300,
            check=True,
        )
    except (OSError, subprocess.SubprocessError) as error:
        raise Unavailable(f"Copilot could not unpack itself into {cache}: {error}") from error
    stamp.touch()
