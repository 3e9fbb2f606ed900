"""Reading an agent's output: what is the same for every CLI."""

import json
import re
from dataclasses import dataclass
from typing import Any

from agentflowd.core.model.facts import Trouble, TroubleKind, Usage

Event = dict[str, Any]

_DETAIL_CHARS = 1000


@dataclass
class Reading:
    """What a run's events have said so far."""

    session: str | None = None
    served: str | None = None
    usage: Usage | None = None
    answer: bytes | None = None
    message: str = ""  # The agent's latest words.
    replied: bool = False  # The model has answered at least one request.
    retrying: Trouble | None = None  # An error that the model has not answered after.
    failure: Trouble | None = None  # The error that the CLI gave up on.
    resets_at: float | None = None

    def note_reply(self) -> None:
        self.replied = True
        self.retrying = self.failure = None


def json_object(content: bytes) -> Event | None:
    try:
        value = json.loads(content.decode(errors="replace"))
    except (ValueError, RecursionError):
        return None
    return value if isinstance(value, dict) else None


def parse(line: bytes) -> Event:
    """A line that is no event is from standard error, or was cut short."""
    return json_object(line) or {"type": "stderr", "text": line.decode(errors="replace").rstrip()}


def trouble(kind: TroubleKind | None, detail: str) -> Trouble | None:
    printable = detail[:_DETAIL_CHARS].encode(errors="replace").decode()
    return Trouble(kind=kind, detail=printable) if kind else None


def kind_of_status(status: object) -> TroubleKind | None:
    """None for a fault of the request itself, which waiting would not mend."""
    match status:
        case 401 | 403:
            return "login"
        case 402 | 429:
            return "usage-limit"
        case 404:
            return "unknown-model"
        case int(code) if code == 408 or code >= 500:
            return "outage"
    return None


def total(counts: list[Any], *names: str) -> int:
    values = (each.get(name) for each in counts if isinstance(each, dict) for name in names)
    return sum(value for value in values if isinstance(value, int))


def json_in(message: str) -> bytes | None:
    """The object in a final message. Models like to put a sentence or a fence around it."""
    fenced = re.split(r"^```\w*[ \t\r]*$", message, flags=re.MULTILINE)[1::2]
    for text in (message, *reversed(fenced), message[message.find("{") : message.rfind("}") + 1]):
        candidate = text.strip().encode(errors="replace")
        if json_object(candidate):
            return candidate
    return None


def describe_message(text: str) -> str:
    """An agent's words. If they are its result, what that says."""
    match json_object(text.encode(errors="replace")) if text.startswith("{") else None:
        case {"contractDigest": _, "outcome": str(outcome), **result}:
            said = ", ".join(str(word) for word in (outcome, result.get("verdict")) if word)
            details = [result.get("summary"), result.get("question")]
            for name in ("acceptance", "findings", "remainingRisks"):
                details += (
                    map(_detail, found) if isinstance(found := result.get(name), list) else ()
                )
            return "\n".join((f"Result: {said}", *(f"  {each}" for each in details if each)))
    return text


def _detail(item: object) -> str:
    match item:
        case {"id": row, "status": status, **claim}:
            return f"{row} {status}: {claim.get('evidence') or ''}"
        case {"text": text}:
            return f"Finding: {text}"
    return f"Risk: {item}"


def describe_call(tool: str, arguments: object) -> str:
    match arguments:
        case {"command": str(command)}:
            return f"$ {command}"
        case {"pattern": str(subject)} | {"file_path": str(subject)} | {"path": str(subject)}:
            return f"{tool} {subject}"
    return tool


def excerpt(output: str, lines: int = 6, width: int = 200) -> str | None:
    """The end of a tool's output, indented. The raw log has all of it."""
    every = output.rstrip().splitlines()
    skipped = [f"… {len(every) - lines} more lines"] if len(every) > lines else []
    return "\n".join(f"  {line[:width]}" for line in skipped + every[-lines:]) or None
