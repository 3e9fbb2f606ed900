"""Claude Code."""

import json
import os
import re
import sys
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from agentflowd.core.model import Route
from agentflowd.core.model.facts import TroubleKind, Usage
from agentflowd.core.model.route_rules import RouteRules, served_matches
from agentflowd.ports import Job
from agentflowd.providers.agent import Agent, cleared, read_left, secret_names
from agentflowd.providers.base import Folders, Invocation, Markers
from agentflowd.providers.output import (
    Event,
    Reading,
    describe_call,
    describe_message,
    excerpt,
    kind_of_status,
    total,
    trouble,
)

# Without Agent and Skill, either of which can hand the work to another model.
_TOOLS = "Bash,Read,Edit,Write,Glob,Grep"
_ENVIRONMENT = {
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
    "CLAUDE_CODE_DISABLE_LEGACY_MODEL_REMAP": "1",
    "CLAUDE_CODE_NO_MODEL_FALLBACK": "1",
    "CLAUDE_CODE_DISABLE_AUTO_MEMORY": "1",
    "CLAUDE_CODE_DISABLE_BACKGROUND_TASKS": "1",
    "CLAUDE_CODE_ADDITIONAL_DIRECTORIES_CLAUDE_MD": "1",
    "BASH_MAX_TIMEOUT_MS": "3600000",
}
_TOKEN = "CLAUDE_CODE_OAUTH_TOKEN"
_LOG_IN = 'claude auth login && rm -f "$1" && : >"$1"'
# On macOS a login goes into the keychain, which workers cannot reach. This token is only printed.
_MAKE_TOKEN = """
claude setup-token || exit
printf 'Paste the token, to keep it for workers: '
read -r token
case $token in
sk-ant-*) rm -f "$1" && (umask 077; printf %s "$token" >"$1") ;;
*) echo 'That is no token: it begins with sk-ant-.' >&2; exit 1 ;;
esac
"""
_MARKERS = Markers(
    tool_opened=r'^\{"type":"assistant".*"type":"tool_use"',
    tool_closed=r'^\{"type":"user"',
    answered=r'"total_cost_usd":',  # The result event names its type only after the answer.
)
_SAYS_NOTHING = ("Structured output provided successfully", "(Bash completed with no output)")
_KINDS: dict[str, TroubleKind] = {
    "authentication_failed": "login",
    "oauth_org_not_allowed": "login",
    "billing_error": "usage-limit",
    "rate_limit": "usage-limit",
    "model_not_found": "unknown-model",
    "overloaded": "outage",
    "server_error": "outage",
}


class Claude(Agent):
    name = "claude"
    rules = RouteRules(
        model="claude-sonnet-5",
        options="--model --effort --fallback-model --advisor --agent --agents --settings "
        "--setting-sources --plugin-dir --plugin-url --tools --output-format --input-format "
        "--json-schema --resume --continue --session-id --fork-session --no-session-persistence "
        "--from-pr --teleport --bg --background --cloud --environment --worktree -r -c -w",
        variables=r"(ANTHROPIC|CLAUDE)_\w*(MODEL|EFFORT)\w*|MAX_THINKING_TOKENS"
        r"|CLAUDE_CODE_EXTRA_BODY|CLAUDE_\w*CONFIG_DIR|CLAUDE_ENV_FILE",
        efforts=("low", "medium", "high", "xhigh", "max"),
        # It drops or lowers, without a word, an effort that these older models lack.
        fewer_efforts={
            r"claude-(3|(haiku|sonnet)-4-5|(opus|sonnet)-4(-[01]|-\d{8}|@|$))": ("none",),
            r"claude-opus-4-5": ("low", "medium", "high"),
            r"claude-(opus|sonnet)-4-6": ("low", "medium", "high", "max"),
        },
        misspellings={
            r"claude-[a-z]+-\d+\.\d+": "is Copilot's spelling, and Claude Code's has a hyphen "
            "for the dot"
        },
    )
    transcript = "projects/*/{}.jsonl"
    login_file = "signed-in"  # Ours. It is empty, or holds a token that needs no refreshing.
    login_variables = (
        "ANTHROPIC_API_KEY",
        "ANTHROPIC_AUTH_TOKEN",
        _TOKEN,
        "CLAUDE_CODE_USE_BEDROCK",
        "CLAUDE_CODE_USE_VERTEX",
        "CLAUDE_CODE_USE_FOUNDRY",
    )
    first_env = ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "ANTHROPIC_BASE_URL", _TOKEN)
    skills = (".claude/skills",)
    finds_shared_skills = False
    telemetry = ("*.datadoghq.com",)
    tmp_variables = ("CLAUDE_CODE_TMPDIR",)
    reports_price = True

    def hosts(self, route: Route, named: Mapping[str, str]) -> Iterator[str]:
        if "CLAUDE_CODE_USE_BEDROCK" in named:
            region = named.get("AWS_REGION") or named.get("AWS_DEFAULT_REGION") or "us-east-1"
            for service in ("bedrock", "bedrock-runtime", "sts", "oidc", "portal.sso"):
                yield f"{service}.{region}.amazonaws.com"
        elif "CLAUDE_CODE_USE_VERTEX" in named:
            for service in ("aiplatform", "*-aiplatform", "aiplatform.*.rep", "oauth2", "sts"):
                yield f"{service}.googleapis.com"
        elif "CLAUDE_CODE_USE_FOUNDRY" in named:
            if resource := named.get("ANTHROPIC_FOUNDRY_RESOURCE"):
                yield f"{resource}.services.ai.azure.com"
            yield "login.microsoftonline.com"
        elif not named.keys() & {"ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"}:
            yield from ("api.anthropic.com", "platform.claude.com", "claude.ai")
        elif "ANTHROPIC_BASE_URL" not in named:
            yield "api.anthropic.com"

    def launch(self, job: Job, folders: Folders, environment: Mapping[str, str]) -> Invocation:
        session = self._session(job.route, job.resume, folders, environment)
        # Claude Code refuses root the bypass, and without it keeps some dotfiles from the agent.
        mode = "bypassPermissions" if os.geteuid() else "acceptEdits"
        unattended = (
            *("--print", "--verbose", "--output-format", "stream-json"),
            *("--permission-mode", mode, "--permission-prompts", "none"),
            *("--json-schema", json.dumps(job.answer_schema)),
        )
        return replace(session, argv=(*session.argv, *unattended, *job.route.args))

    def attach(
        self, route: Route, session: str | None, folders: Folders, environment: Mapping[str, str]
    ) -> Invocation:
        # In a home that only unattended runs have used, it would begin by asking for a login,
        # and whether to use the route's key. It knows a key by its last 20 characters.
        keys = [key[-20:]] if (key := environment.get("ANTHROPIC_API_KEY")) else []
        known = {"hasCompletedOnboarding": True, "customApiKeyResponses": {"approved": keys}}
        cleared(folders.home / ".claude.json").write_text(json.dumps(known))
        return self._session(route, session, folders, environment)

    def _session(
        self, route: Route, session: str | None, folders: Folders, environment: Mapping[str, str]
    ) -> Invocation:
        stored = re.fullmatch(rb"[\w-]{1,4096}", read_left(folders.login / self.login_file))
        has_key = self.has_key(route, environment)
        token = {_TOKEN: stored[0].decode()} if stored and not has_key else {}
        secrets = (*secret_names(route), *token)
        before_each_command = folders.files / "claude-shell.sh"
        before_each_command.write_text("".join(f"unset {name}\n" for name in secrets))
        saved = self.saved(session, folders)
        argv = (
            *("claude", f"--model={route.model}"),
            *(() if route.effort == "none" else (f"--effort={route.effort}",)),
            *(("--resume", saved) if saved else ()),
            *("--tools", _TOOLS, "--allowedTools", _TOOLS, "--add-dir", str(folders.seen_as)),
            # A worker can write settings files, and so choose its own model or its reviewer's
            # server. None is loaded; the project's instructions come in through --add-dir.
            *("--setting-sources=", "--settings", json.dumps({"disableAllHooks": True})),
            *_agents_md(folders),
            *("--strict-mcp-config", "--disable-slash-commands"),
            *("--system-prompt-snapshot", "off"),  # It would name an earlier worktree.
        )
        env = _ENVIRONMENT | {
            "CLAUDE_CONFIG_DIR": str(folders.home),
            "CLAUDE_SECURESTORAGE_CONFIG_DIR": str(folders.login),
            "CLAUDE_ENV_FILE": str(before_each_command),
            "CLAUDE_CODE_MAX_RETRIES": environment.get("CLAUDE_CODE_MAX_RETRIES", "3"),
        }
        return Invocation(argv, env | token, writable=(folders.login,), markers=_MARKERS)

    def login(self, login: Path) -> Invocation:
        script = _MAKE_TOKEN if sys.platform == "darwin" else _LOG_IN
        return self.sign_in(
            login, script, "CLAUDE_CONFIG_DIR", CLAUDE_SECURESTORAGE_CONFIG_DIR=str(login)
        )

    def read(self, event: Event, reading: Reading, job: Job, now: float) -> None:
        match event:
            case {"type": "system", "subtype": "init", "session_id": str(session)}:
                reading.session = session
            case {"type": "system", "subtype": "api_retry", "error": str(error)}:
                reading.retrying = trouble(_KINDS.get(error, "outage"), f"API error: {error}")
            case {"type": "rate_limit_event", "rate_limit_info": dict(limit)}:
                resets_at = limit.get("resetsAt") if limit.get("status") == "rejected" else None
                reading.resets_at = resets_at if isinstance(resets_at, int | float) else None
            case {"type": "assistant", "error": str(error), "message": {"content": content}}:
                kind = _KINDS.get(error) or kind_of_status(event.get("api_error_status"))
                reading.failure = trouble(kind, _text(content))
            case {"type": "assistant", "message": {"model": str(model)}} if model != "<synthetic>":
                reading.note_reply()
                # One reply from another model is a mismatch, whatever follows.
                if reading.served is None or served_matches(job.route, reading.served):
                    reading.served = model
            case {"type": "result"}:
                reading.usage = _usage(event) or reading.usage
                if not event.get("is_error") and event.get("structured_output") is not None:
                    reading.answer = json.dumps(event["structured_output"]).encode()

    def describe(self, event: Event) -> str | None:
        match event:
            case {"type": "system", "subtype": "init", "model": str(model)}:
                return f"Claude Code started with {model}"
            case {"type": "system", "subtype": "api_retry", "error": str(error)}:
                return f"retrying after an error: {error}"
            case {"type": "assistant" | "user", "message": {"content": list(blocks)}}:
                return "\n".join(filter(None, map(_describe_block, blocks)))
            case {"type": "result", "errors": [*errors]} if errors:
                return "error: " + "; ".join(map(str, errors))
        return None


AGENT = Claude()


def _agents_md(folders: Folders) -> tuple[str, ...]:
    """Claude Code falls back on AGENTS.md only when it also loads the project's settings."""
    worktree = folders.worktree
    if (worktree / "CLAUDE.md").exists() or not (worktree / "AGENTS.md").is_file():
        return ()
    return ("--append-system-prompt-file", str(folders.seen_as / "AGENTS.md"))


def _text(content: Any) -> str:
    if isinstance(content, list):
        return "\n".join(str(part.get("text", "")) for part in content if isinstance(part, dict))
    return str(content)


def _describe_block(block: Any) -> str | None:
    match block:
        case {"type": "text", "text": str(text)}:
            return text
        case {"type": "tool_use", "name": "StructuredOutput", "input": answer}:
            return describe_message(json.dumps(answer, ensure_ascii=False))
        case {"type": "tool_use", "name": str(tool), "input": arguments}:
            return describe_call(tool, arguments)
        case {"type": "tool_result", "content": content} if content not in _SAYS_NOTHING:
            return excerpt(_text(content))
    return None


def _usage(result: Event) -> Usage | None:
    """From `modelUsage`, which counts on after a resume; `usage` is of this run alone."""
    match result:
        case {"modelUsage": dict(models), "total_cost_usd": int(cost) | float(cost)} if models:
            counts = list(models.values())
            return Usage(
                input_tokens=total(
                    counts, "inputTokens", "cacheReadInputTokens", "cacheCreationInputTokens"
                ),
                cached_tokens=total(counts, "cacheReadInputTokens"),
                output_tokens=total(counts, "outputTokens"),
                list_price_usd=cost,
            )
    return None
