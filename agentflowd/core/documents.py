"""Reads plans and policies, and names each fault with its place."""

import difflib
import tomllib
from collections.abc import Sequence
from typing import Any, TypeVar, get_args

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from agentflowd.core.base import Refusal
from agentflowd.core.plan import Plan, TaskSpec
from agentflowd.core.policy import Policy

MAX_DOCUMENT_CHARS = 16_000_000

Model = TypeVar("Model", bound=BaseModel)
Table = dict[str, Any]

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
    try:
        return tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        hint = " (it has curly quotes: TOML needs straight ones)" * any(q in text for q in "“”")
        raise Faults([f"{name}: is not valid TOML: {error}{hint}"]) from None


def read_policy(layers: dict[str, Table]) -> Policy:
    """Later layers win, key by key. A route is taken whole: half of each would be neither."""
    merged: Table = {}
    for name, table in layers.items():
        validated(Policy, name, table)
        for key, value in table.items():
            merged[key] = merged.get(key, {}) | value if isinstance(value, dict) else value
    return Policy.model_validate(merged)


def validated(model: type[Model], name: str, table: Table) -> Model:
    try:
        return model.model_validate(table, by_name=False)
    except ValidationError as error:
        details = error.errors()
        # A list whose only items are faulty is also reported as too short.
        details = [d for d in details if d["type"] != "too_short" or not d["input"]]
        raise Faults([f"{name}: {_describe(model, table, d)}" for d in details]) from None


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
    else:
        problem = _PLAIN_WORDS.get(details["type"], details["msg"].removeprefix("Value error, "))
    return f"{', '.join(place)}: {problem}"


def _keys(model: type[BaseModel]) -> dict[str, Any]:
    return {field.alias or name: field.annotation for name, field in model.model_fields.items()}


def _model_in(annotation: Any) -> type[BaseModel] | None:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return annotation
    return next(filter(None, map(_model_in, get_args(annotation))), None)
