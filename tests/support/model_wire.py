"""The three streaming protocols that the agent CLIs speak, as far as a scripted model needs them.

Each reads a request into a list of ("prompt" | "output", text), and writes a reply as events.
"""

import json
from uuid import uuid4

INPUT_TOKENS, CACHED_TOKENS, OUTPUT_TOKENS = 1000, 200, 50  # Per reply. Input includes cached.


def _texts(content):
    if isinstance(content, str):
        return [content]
    return [part["text"] for part in content or () if "text" in part]


def _id(prefix):
    return f"{prefix}_{uuid4().hex}"


class Messages:
    provider = "claude"

    def __init__(self, body):
        self.effort = body.get("output_config", {}).get("effort")
        tools = {tool["name"]: tool for tool in body.get("tools", ())}
        self.tools = set(tools)
        self.schema = tools.get("StructuredOutput", {}).get("input_schema")
        self.history = []
        for message in body["messages"]:
            if message["role"] != "user":
                continue
            content = message["content"]
            for part in [{"text": content}] if isinstance(content, str) else content:
                if part.get("type") == "tool_result":
                    self.history.append(("output", "".join(_texts(part.get("content")))))
                elif not part.get("text", "<system-reminder>").startswith("<system-reminder>"):
                    self.history.append(("prompt", part["text"]))

    def command(self, model, command):
        return self._call(model, "Bash", {"command": command})

    def answer(self, model, answer):
        if isinstance(answer, dict):
            return self._call(model, "StructuredOutput", answer)
        block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": answer}
        return self._events(model, block, delta, "end_turn")

    def _call(self, model, name, arguments):
        block = {"type": "tool_use", "id": _id("toolu"), "name": name, "input": {}}
        delta = {"type": "input_json_delta", "partial_json": json.dumps(arguments)}
        return self._events(model, block, delta, "tool_use")

    def _events(self, model, block, delta, reason):
        usage = {
            "input_tokens": INPUT_TOKENS - CACHED_TOKENS,
            "cache_read_input_tokens": CACHED_TOKENS,
            "output_tokens": 1,
        }
        message = {"id": _id("msg"), "type": "message", "role": "assistant", "model": model}
        return [
            {"type": "message_start", "message": message | {"content": [], "usage": usage}},
            {"type": "content_block_start", "index": 0, "content_block": block},
            {"type": "content_block_delta", "index": 0, "delta": delta},
            {"type": "content_block_stop", "index": 0},
            {
                "type": "message_delta",
                "delta": {"stop_reason": reason},
                "usage": {"output_tokens": OUTPUT_TOKENS},
            },
            {"type": "message_stop"},
        ]


class Responses:
    provider = "codex"

    def __init__(self, body):
        self.effort = (body.get("reasoning") or {}).get("effort")
        self.schema = (body.get("text") or {}).get("format", {}).get("schema")
        self.history = []
        tools = list(body.get("tools") or ())
        for item in body["input"]:
            kind = item.get("type", "message")
            if kind == "additional_tools":
                tools += item["tools"]
            elif kind.endswith("_output"):
                self.history.append(("output", "".join(_texts(item["output"]))))
            elif item.get("role") == "user":
                texts = _texts(item["content"])
                added = ("<", "# AGENTS.md")
                self.history += [("prompt", text) for text in texts if not text.startswith(added)]
        self.tools = {
            tool.get("name", tool["type"])
            for entry in tools
            for tool in entry.get("tools", [entry])
        }

    def command(self, model, command):
        arguments = json.dumps({"cmd": command, "yield_time_ms": 30_000})
        if "exec_command" in self.tools:
            item = {"type": "function_call", "name": "exec_command", "arguments": arguments}
        else:
            code = f"text((await tools.exec_command({arguments})).output)"
            item = {"type": "custom_tool_call", "name": "exec", "input": code}
        return self._events(model, item | {"call_id": _id("call")})

    def answer(self, model, answer):
        text = json.dumps(answer) if isinstance(answer, dict) else answer
        content = [{"type": "output_text", "text": text}]
        return self._events(model, {"type": "message", "role": "assistant", "content": content})

    def _events(self, model, item):
        item["id"] = _id("item")
        response = {"id": _id("resp"), "model": model}
        usage = {
            "input_tokens": INPUT_TOKENS,
            "input_tokens_details": {"cached_tokens": CACHED_TOKENS},
            "output_tokens": OUTPUT_TOKENS,
            "total_tokens": INPUT_TOKENS + OUTPUT_TOKENS,
        }
        return [
            {"type": "response.created", "response": response},
            {"type": "response.output_item.added", "output_index": 0, "item": item},
            {"type": "response.output_item.done", "output_index": 0, "item": item},
            {"type": "response.completed", "response": response | {"usage": usage}},
        ]


class Chat:
    provider = "copilot"
    schema = None

    def __init__(self, body):
        self.effort = body.get("reasoning_effort")
        self.tools = {tool[tool["type"]]["name"] for tool in body.get("tools", ())}
        kinds = {"user": "prompt", "tool": "output"}
        self.history = [
            (kinds[message["role"]], "".join(_texts(message["content"])))
            for message in body["messages"]
            if message["role"] in kinds
        ]

    def command(self, model, command):
        arguments = json.dumps({"command": command, "description": "A scripted step"})
        function = {"name": "bash", "arguments": arguments}
        call = {"index": 0, "id": _id("call"), "type": "function", "function": function}
        return self._events(model, {"tool_calls": [call]}, "tool_calls")

    def answer(self, model, answer):
        text = json.dumps(answer) if isinstance(answer, dict) else answer
        return self._events(model, {"content": text}, "stop")

    def _events(self, model, delta, reason):
        chunk = {"id": _id("chat"), "object": "chat.completion.chunk", "created": 1, "model": model}
        usage = {
            "prompt_tokens": INPUT_TOKENS,
            "prompt_tokens_details": {"cached_tokens": CACHED_TOKENS},
            "completion_tokens": OUTPUT_TOKENS,
            "total_tokens": INPUT_TOKENS + OUTPUT_TOKENS,
        }
        first = {"index": 0, "delta": {"role": "assistant"} | delta, "finish_reason": None}
        last = {"index": 0, "delta": {}, "finish_reason": reason}
        return [chunk | {"choices": [first]}, chunk | {"choices": [last], "usage": usage}, "[DONE]"]


BY_PATH = {"/v1/messages": Messages, "/v1/responses": Responses, "/v1/chat/completions": Chat}
