"""The value types that plans and policies are written in."""

import re
from typing import Annotated, Literal

from pydantic import AfterValidator, BeforeValidator, Field, StringConstraints

from agentflowd.core.common import globs

Role = Literal["coding", "research", "review"]
TaskClass = Literal["coding", "research", "review", "external_wait"]
Axis = Literal["standards", "specification"]
ProviderName = str  # One of `providers.NAMES`, which is checked where a person writes it.
RunnerName = Literal["local", "tmux", "herdr", "ray"]
Permission = Literal["push", "merge", "hosted_tests", "hosted_mutation"]
Scope = Literal["component", "whole-chain"]
Lane = Literal[
    "static",
    "rendered",
    "local-runtime",
    "architecture-specific",
    "hosted-runtime",
    "manual-ui",
    "approved-untested",
]

_IDENTIFIER = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,63}")
_DURATION = re.compile(r"(?:\d+(?:\.\d+)?\s*[smhd]\s*)+")
_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400}


def _safe_in_refs_and_paths(name: str) -> str:
    if not _IDENTIFIER.fullmatch(name) or ".." in name or name.endswith((".", ".lock")):
        raise ValueError(
            f"{name!r} is unsafe in a git ref or a path: use up to 64 ASCII letters, digits, "
            "'.', '_' and '-', start with a letter or digit, and avoid '..' and a final '.' "
            "or '.lock'"
        )
    return name


def _in_seconds(value: object) -> object:
    if not isinstance(value, str):
        return value
    if not _DURATION.fullmatch(value.strip()):
        raise ValueError(f'{value!r} is no duration: write seconds (90), or "45s", "30m", "1h30m"')
    return sum(float(n) * _SECONDS[unit] for n, unit in re.findall(r"([\d.]+)\s*(\w)", value))


def _without_nul(text: str) -> str:
    if "\0" in text:
        raise ValueError("remove the NUL character: no command line can carry one")
    return text


Text = Annotated[str, StringConstraints(strip_whitespace=True), AfterValidator(_without_nul)]
Line = Annotated[
    str, StringConstraints(strip_whitespace=True, min_length=1), AfterValidator(_without_nul)
]
Identifier = Annotated[Text, AfterValidator(_safe_in_refs_and_paths)]
Glob = Annotated[Text, AfterValidator(globs.normalise)]
VariableName = Annotated[
    str, StringConstraints(strip_whitespace=True, pattern=r"^[A-Za-z_][A-Za-z0-9_]*$")
]
Duration = Annotated[
    float,
    Field(gt=0, allow_inf_nan=False),
    BeforeValidator(_in_seconds, json_schema_input_type=float | str),
]
Count = Annotated[int, Field(ge=1)]
