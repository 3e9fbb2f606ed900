"""Reads plans and policies, and names each fault with its place."""

import difflib
import re
import tomllib
from collections.abc import Sequence
from typing import Any, TypeVar, get_args

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from agentflowd.core.common import Refusal, one_line
from agentflowd.core.model import Plan, Policy, TaskSpec

MAX_DOCUMENT_CHARS = 16_000_000

Model = TypeVar("Model", bound=BaseModel)
Table = dict[str, Any]

# Web pages and word processors put these where a space was typed.
ODD_SPACES = "\u00a0\u2000-\u200b\u202f\u3000\ufeff"
_ODD_SPACE = re.compile(f"[{ODD_SPACES}]")
# TOML's strings and comments, so that a space within them is left as it is.
_TOKEN = re.compile(
    r'"""(?:\\.|[^\\])*?(?:"{3,5}|\Z)|"(?:\\.|[^"\\\n])*"?'
    r"|'''.*?(?:'{3,5}|\Z)|'[^'\n]*'?|#[^\n]*"
    f"|(?P<space>[{ODD_SPACES}])",
    re.DOTALL,
)
_HINTS = {
    "[\u201c\u201d\u2018\u2019]": "it has curly quotes: TOML needs straight ones",
    r'\\[^"\\nt]': "a backslash is plain only within 'single quotes'",
    r"^\s*[\w-]+\s*:": "write key = value",
    r"=\s*(True|False|TRUE|FALSE|yes|no)\b": "write true or false",
    r"=\s*(?!true|false)([A-Za-z./]|\d+[a-z])": "text needs quotes",
}
_PLAIN_WORDS = {
    "missing": "is missing",
    "tuple_type": 'must be a list, such as ["a", "b"]; a list of tables takes [[double brackets]]',
    "model_type": "must be a table",
    "dict_type": "must be a table",
    "string_type": "must be text in quotes",
    "string_too_short": "is empty",
    "string_pattern_mismatch": "must be the name of a variable, without its value",
}


class Faults(Refusal):
    def __init__(self, faults: Sequence[str]) -> None:
        super().__init__("invalid-plan", "\n".join(faults))
        self.faults = list(faults)


def read_table(name: str, text: str) -> Table:
    if len(text) > MAX_DOCUMENT_CHARS:
        raise Faults([f"{name}: is over the limit of {MAX_DOCUMENT_CHARS:,} characters"])
    text = unfenced(text)
    if _ODD_SPACE.search(text):
        text = _TOKEN.sub(lambda token: " " if token["space"] else token[0], text)
    try:
        return tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise Faults([f"{name}: is not valid TOML: {error}{_culprit(text, error)}"]) from None


def unfenced(text: str) -> str:
    """Without the Markdown fence of a chat's answer. Lines keep their numbers."""
    first, _, rest = text.strip().partition("\n")
    body, _, last = rest.rpartition("\n")
    if first.startswith("```") and not last.strip("` ") and last:
        return "\n" * (1 + text[: text.index("`")].count("\n")) + body + "\n"
    return text


def _culprit(text: str, error: Exception) -> str:
    if not (place := re.search(r"at line (\d+)", str(error))):
        return ""
    line = text.split("\n")[int(place[1]) - 1][:1000]
    hint = next((hint for pattern, hint in _HINTS.items() if re.search(pattern, line)), None)
    return f": {one_line(line)} ({hint})" if hint else f": {one_line(line)}"


def read_policy(layers: dict[str, Table], providers: tuple[str, ...]) -> Policy:
    """Later layers win, key by key. A route is taken whole: half of each would be neither."""
    merged: Table = {}
    for name, table in layers.items():
        validated(Policy, name, table, providers)
        for key, value in table.items():
            merged[key] = merged.get(key, {}) | value if isinstance(value, dict) else value
    return Policy.model_validate(merged)


def validated(model: type[Model], name: str, table: Table, context: object = None) -> Model:
    try:
        return model.model_validate(table, by_name=False, context=context)
    except ValidationError as error:
        details = error.errors()
        if sum(_respell(table, each) for each in details):
            return validated(model, name, table, context)
        # A list whose only items are faulty is also reported as too short.
        details = [d for d in details if d["type"] != "too_short" or not d["input"]]
        raise Faults([f"{name}: {_describe(model, table, d)}" for d in details]) from None


def _respell(table: Table, details: ErrorDetails) -> bool:
    """Mends, in place, a keyword that differs only in case, spaces or the kind of dash."""
    if details["type"] != "literal_error" or not isinstance(given := details["input"], str):
        return False
    for keyword in re.findall(r"'([\w-]+)'", details["msg"]):
        if re.split(r"[\s_-]+", given.strip().lower()) == re.split("[_-]", keyword):
            *way, last = details["loc"]
            node: Any = table
            for step in way:
                node = node[step]
            node[last] = keyword
            return True
    return False


def salvage(table: Table) -> Plan:
    """What is sound in a faulty plan, so that one reading can also name its graph's faults."""
    tasks = table.get("task")
    specs = []
    for raw in tasks if isinstance(tasks, list) else ():
        if isinstance(raw, dict) and isinstance(raw.get("id"), str):
            fields = raw | {"id": "salvaged"}
            try:
                spec = TaskSpec.model_validate(fields, by_name=False)
            except ValidationError as error:
                faulty = {details["loc"][0] for details in error.errors()}
                kept = {key: value for key, value in fields.items() if key not in faulty}
                stand_ins = {"title": "?", "acceptance": [{"id": "A", "text": "?", "check": ":"}]}
                spec = TaskSpec.model_validate(stand_ins | kept)
            specs.append(spec.model_copy(update={"id": raw["id"].strip()}))
    return Plan.model_construct(id="salvaged", goal="?", tasks=tuple(specs))


def _describe(model: type[BaseModel], table: Table, details: ErrorDetails) -> str:
    place: list[str] = []
    node: Any = table
    owner = model
    for step in details["loc"]:
        is_item = isinstance(step, int) and isinstance(node, list)
        if not is_item and not isinstance(node, dict):
            break  # The rest names a branch of a union, not a place in the file.
        node = node[step] if is_item else node.get(step)
        if isinstance(step, int):
            name = node.get("id") if isinstance(node, dict) else None
            place[-1] += f" {name!r}" if isinstance(name, str) else f" #{step + 1}"
        elif step != "[key]":
            place.append(step)
            if step is not details["loc"][-1]:
                owner = _model_in(_keys(owner).get(step)) or owner
    if details["type"] == "extra_forbidden":
        nearest = difflib.get_close_matches(place[-1].lower(), _keys(owner), n=1, cutoff=0)[0]
        problem = f"is an unknown key; the nearest valid one is {nearest!r}"
    elif details["type"] == "literal_error":
        problem = f"is {one_line(repr(details['input']))}; write {details['ctx']['expected']}"
    else:
        problem = _PLAIN_WORDS.get(details["type"], details["msg"].removeprefix("Value error, "))
    return f"{', '.join(place)}: {problem}"


def _keys(model: type[BaseModel]) -> dict[str, Any]:
    return {field.alias or name: field.annotation for name, field in model.model_fields.items()}


def _model_in(annotation: Any) -> type[BaseModel] | None:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return annotation
    return next(filter(None, map(_model_in, get_args(annotation))), None)
