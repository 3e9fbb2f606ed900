"""A route names one exact model and effort, and nothing else in it may change them."""

import re
from collections.abc import Iterator

from agentflowd.core.policy import Route

_EXAMPLES = {"claude": "claude-sonnet-5", "codex": "gpt-5.5", "copilot": "gpt-5.4"}
_EFFORTS = {
    "claude": ("none", "low", "medium", "high", "xhigh", "max"),
    "codex": ("none", "minimal", "low", "medium", "high", "xhigh", "max"),
    "copilot": ("none", "minimal", "low", "medium", "high", "xhigh", "max"),
}


def route_faults(name: str, route: Route) -> Iterator[str]:
    """Each reason why this route could run something other than what it says."""
    if route.provider == "command":
        if not route.command:
            yield f'routes.{name}.command is missing: add command = ["program", "argument"]'
        return
    example = _EXAMPLES[route.provider]
    if route.model is None:
        yield f'routes.{name}.model is missing: add an exact id, such as model = "{example}"'
    elif not re.search(r"\d", route.model):
        yield f"routes.{name}.model: {route.model!r} is an alias: write an exact id, like {example}"
    if route.effort not in _EFFORTS[route.provider]:
        yield f"routes.{name}.effort must be one of {', '.join(_EFFORTS[route.provider])}"


def served_matches(route: Route, served: str) -> bool:
    """Whether the provider served the route's model, or a dated snapshot of it."""
    return route.model is None or bool(
        re.fullmatch(re.escape(route.model) + r"(-\d{8}|-\d{4}-\d\d-\d\d)?", served)
    )
