"""A scripted model on loopback, for the real Claude Code, Codex and Copilot CLIs.

    def script(request):
        return Work([f"echo hello > {request.contract['task']}.txt"])

    with ModelServer(script) as server:
        policy = server.route_toml("coding", "claude")
        daemon_environment = server.environment("claude")  # PATH included
        server.fault = lambda request: outage() if request.step == 2 else None

The model first has the agent print its contract, then runs the script's commands one by one, and
then gives a result that fits the contract. It keeps no state: the CLI sends the whole conversation.
"""

import json
import os
import threading
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from tests.support.model_wire import BY_PATH
from tests.support.tools import scratch_tool, system_tool

AGENTS = ("claude", "codex", "copilot")
MODELS = {"claude": "claude-sonnet-5", "codex": "gpt-6-sol", "copilot": "gpt-5.4"}
KEY = "dummy-key-for-the-scripted-model"

_READ_CONTRACT = 'printf "contract:"; cat "$AGENTFLOW_CONTRACT"'
_VARIABLES = {
    "claude": {"ANTHROPIC_BASE_URL": "{url}", "ANTHROPIC_API_KEY": KEY},
    "codex": {"SCRIPTED_API_KEY": KEY},
    "copilot": {
        "COPILOT_OFFLINE": "true",
        "COPILOT_PROVIDER_BASE_URL": "{url}/v1",
        "COPILOT_PROVIDER_API_KEY": KEY,
    },
}


@dataclass(frozen=True)
class Request:
    """One call to the model."""

    provider: str
    model: str
    effort: str | None
    tools: set[str]
    prompts: list[str]  # Every prompt of the session: more than one after a resume.
    outputs: list[str]  # Of each command since the last prompt. The first printed the contract.
    body: dict
    key: str

    @property
    def prompt(self):
        return self.prompts[-1]

    @property
    def resumed(self):
        return len(self.prompts) > 1

    @property
    def step(self):
        """0 asks for the first command; at n + 1 the script's first n commands have run."""
        return len(self.outputs)

    @property
    def contract(self):
        """Empty at step 0."""
        printed = "".join(self.outputs[:1]).partition("contract:")[2]
        return json.JSONDecoder().raw_decode(printed)[0] if printed.startswith("{") else {}


@dataclass(frozen=True)
class Work:
    commands: Sequence[str] = ()
    result: dict = field(default_factory=dict)  # Laid over a result that passes, or approves.
    answer: dict | str | None = None  # The whole final answer, in place of a result.
    served: str | None = None  # The model that the replies say they come from.


@dataclass(frozen=True)
class Failure:
    status: int
    error: dict
    headers: dict = field(default_factory=dict)


CUT = "cut"  # The stream begins, and the connection closes.
HANG = "hang"  # The stream begins, and nothing follows.


def unauthorized():
    return Failure(401, {"type": "authentication_error", "message": "invalid key"})


def outage():
    error = {"type": "api_error", "message": "Internal server error"}
    return Failure(500, error, {"retry-after": "0"})


def rate_limit():
    error = {"type": "rate_limit_error", "message": "Too many requests"}
    return Failure(429, error, {"retry-after": "0"})


def usage_limit(seconds=3600):
    """An allowance that is used up, and comes back after so long."""
    reset = int(time.time() + seconds)
    error = {"type": "usage_limit_reached", "message": "Usage limit reached", "resets_at": reset}
    headers = {
        "retry-after": str(seconds),
        "anthropic-ratelimit-unified-status": "rejected",
        "anthropic-ratelimit-unified-reset": str(reset),
        "anthropic-ratelimit-unified-representative-claim": "five_hour",
    }
    return Failure(429, error, headers)


def unknown_model(model):
    message = f"The model `{model}` does not exist or you do not have access to it."
    return Failure(404, {"type": "not_found_error", "code": "model_not_found", "message": message})


def passing_result(contract):
    result = {
        "schema": "coding-agent-worker-result/v1",
        "task": contract.get("task"),
        "contractDigest": contract.get("contractDigest"),
        "outcome": "completed",
        "acceptance": [
            {"id": row, "status": "passed", "evidence": "The scripted model says so"}
            for row in contract.get("acceptanceIds", ())
        ],
        "changedFiles": [],
        "remainingRisks": [],
    }
    if contract.get("role") == "review":
        result |= {"verdict": "approve", "reviewedCommit": contract["commit"], "findings": []}
    return result


def _fitted(result, schema):
    """As a model under a strict schema would: its properties, all of them, and no others."""
    if not schema:
        return result
    empty = {"array": [], "string": ""}
    return {
        name: result.get(name, empty.get(str(shape.get("type"))))
        for name, shape in schema["properties"].items()
    }


class ModelServer(ThreadingHTTPServer):
    """`script(request)` gives the Work; `fault(request)` gives a Failure, CUT, HANG or None."""

    def __init__(self, script=lambda request: Work(), fault=lambda request: None):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.script = script
        self.fault = fault
        self.requests = []
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.hanging = threading.Event()
        self.closing = threading.Event()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.closing.set()
        self.shutdown()
        self.server_close()

    def route(self, provider, **changes):
        """A policy's route to this server, as a dict."""
        args = []
        if provider == "codex":
            settings = (
                f'name="scripted",base_url="{self.url}/v1",env_key="SCRIPTED_API_KEY",'
                'wire_api="responses",request_max_retries=0,stream_max_retries=0'
            )
            args = [
                "-c",
                "model_provider=scripted",
                "-c",
                f"model_providers.scripted={{{settings}}}",
            ]
        route = {"provider": provider, "model": MODELS[provider], "effort": "medium"}
        return route | {"env": list(_VARIABLES[provider]), "args": args} | changes

    def route_toml(self, name, provider, **changes):
        keys = self.route(provider, **changes).items()
        return f"[routes.{name}]\n" + "".join(f"{k} = {json.dumps(v)}\n" for k, v in keys)

    def environment(self, *providers):
        """What the daemon and the approving client need for routes to these providers."""
        folders = [scratch_tool(provider).parent for provider in providers]
        folders += [Path(system_tool("node")).parent, "/usr/bin", "/bin"]
        variables = {k: v.format(url=self.url) for p in providers for k, v in _VARIABLES[p].items()}
        return variables | {"PATH": os.pathsep.join(dict.fromkeys(map(str, folders)))}


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"  # With 1.0, Codex retries its WebSocket for seven seconds.

    def log_message(self, *_):
        pass

    def do_GET(self):
        self._fail(Failure(426, {"message": "No WebSocket here"}))

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        wire = BY_PATH[self.path.partition("?")[0]](body)
        prompts, outputs = [], []
        for kind, text in wire.history:
            if kind == "prompt":
                prompts.append(text)
                outputs = []
            else:
                outputs.append(text)
        key = self.headers["x-api-key"] or self.headers.get("authorization", "").split(" ")[-1]
        request = Request(
            wire.provider, body["model"], wire.effort, wire.tools, prompts, outputs, body, key
        )
        self.server.requests.append(request)
        fault = self.server.fault(request)
        if isinstance(fault, Failure):
            self._fail(fault)
        else:
            self._stream(*self._reply(wire, request), fault)

    def _reply(self, wire, request):
        if request.step == 0:
            return request.model, wire.command(request.model, _READ_CONTRACT)
        work = self.server.script(request)
        model = work.served or request.model
        if request.step <= len(work.commands):
            return model, wire.command(model, work.commands[request.step - 1])
        if work.answer is not None:
            return model, wire.answer(model, work.answer)
        result = passing_result(request.contract) | work.result
        return model, wire.answer(model, _fitted(result, wire.schema))

    def _stream(self, model, events, fault):
        frames = [_frame(event) for event in events]
        headers = {"content-type": "text/event-stream", "openai-model": model}
        self._begin(200, headers | {"content-length": str(sum(map(len, frames)))})
        self.wfile.write(b"".join(frames[:1] if fault else frames))
        if fault == HANG:
            self.server.hanging.set()
            self.server.closing.wait()

    def _fail(self, failure):
        content = json.dumps({"type": "error", "error": failure.error}).encode()
        headers = {"content-type": "application/json", "content-length": str(len(content))}
        self._begin(failure.status, headers | failure.headers)
        self.wfile.write(content)

    def _begin(self, status, headers):
        self.send_response(status)
        for name, value in (headers | {"connection": "close"}).items():
            self.send_header(name, value)
        self.end_headers()


def _frame(event):
    if isinstance(event, str):
        return f"data: {event}\n\n".encode()
    name = f"event: {event['type']}\n" if "type" in event else ""
    return f"{name}data: {json.dumps(event)}\n\n".encode()
