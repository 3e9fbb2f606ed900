"""A route names one exact model and effort, and nothing else in it may change them.

Models are judged by their shape and never against a list, so that next year's need no release.
"""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from itertools import pairwise

from agentflowd.core.model.policy import Policy, Route


@dataclass(frozen=True)
class RouteRules:
    """What an agent lets a route say."""

    model: str  # The one to begin with.
    # These choose a model, an effort or an agent, load settings that can, or take over the
    # session and the output that the daemon relies on.
    options: str  # With spaces between them.
    variables: str  # A regular expression, as is `settings`.
    settings: str = "(?!)"
    setting_options: tuple[str, ...] = ()  # Each takes KEY=VALUE, where KEY is a setting.
    efforts: tuple[str, ...] = ("none", "minimal", "low", "medium", "high", "xhigh", "max")
    # Both by a pattern of the model's id.
    fewer_efforts: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    misspellings: Mapping[str, str] = field(default_factory=dict)


_LAUNCHER = re.compile(
    r"(?:^|[;&|(\n])\s*(?:exec\s+)?(?:\S*/)?"
    r"(g?make|just|rake|tox|nox|npx|pnpm|yarn|mvnw?|gradlew?"
    r"|(?:npm|bun|cargo|go) (?:run|exec|test|start))"
    r"(?=\s|$)"
)
_MODEL_ID = re.compile(r"[A-Za-z0-9][A-Za-z0-9._:/@-]*")
_CONTEXT_SIZE = re.compile(r"\[\d+[km]\]$")  # As in claude-sonnet-5[1m]. It is not sent.
_SNAPSHOT = r"([-@](\d{8}|\d{4}-\d\d-\d\d))?"


def route_faults(name: str, route: Route, agents: Mapping[str, RouteRules]) -> Iterator[str]:
    """Each reason why this route could run something other than what it says."""
    if route.provider == "command":
        faults = _command_faults(route)
    else:
        faults = _agent_faults(route, agents[route.provider])
    return (f"routes.{name}.{fault}" for fault in faults)


def sandbox_faults(policy: Policy, agents: Mapping[str, RouteRules]) -> Iterator[str]:
    """The sandbox's variables reach every agent, just as a route's own do."""
    used = [agents[r.provider] for r in policy.routes.values() if r.provider != "command"]
    for key, names in (("env", policy.sandbox.env), ("hosted_env", policy.sandbox.hosted_env)):
        for name in names:
            if any(re.fullmatch(rules.variables, name) for rules in used):
                yield f"sandbox.{key}: {name} could override a route or an agent's home: remove it"


def served_matches(route: Route, served: str) -> bool:
    """Whether the provider served the route's model, or a dated snapshot of it."""
    if route.model is None:
        return True
    return bool(re.fullmatch(re.escape(_bare(route.model)) + _SNAPSHOT, _bare(served)))


def _bare(model: str) -> str:
    """Without what a cloud or a gateway wraps around the maker's id, and leaves out of replies."""
    model = _CONTEXT_SIZE.sub("", model).rpartition("/")[2]
    if bedrock := re.fullmatch(r"(?:[a-z-]+\.)?anthropic\.(.+?)(?:-v\d+(?::\d+)?)?", model):
        return bedrock[1]
    return model.replace("@", "-")


def _command_faults(route: Route) -> Iterator[str]:
    if not route.command or not route.command[0].strip():
        yield 'command: the program is missing: write command = ["program", "argument"]'
    if any("\0" in word for word in (*route.command, *route.args)):
        yield "command: no command line can carry a NUL character: remove it"
    if "review" in route.roles and (launcher := _launcher(route.command)):
        yield (
            f"command: {launcher} runs what the worktree tells it to, so a task could change its "
            "own reviewer: name the script itself, or take `review` out of the route's roles"
        )


def _launcher(command: tuple[str, ...]) -> str | None:
    shell = len(command) > 2 and command[0].endswith("sh") and command[1].endswith("c")
    found = _LAUNCHER.search(command[2] if shell else " ".join(command[:2]))
    return found[1] if found else None


def _agent_faults(route: Route, rules: RouteRules) -> Iterator[str]:
    if fault := _model_fault(route, rules):
        yield f'model: {fault}: write the exact id, such as model = "{rules.model}"'
    if fault := _effort_fault(route, rules):
        yield f"effort: {fault}"
    if route.command:
        yield 'command: only provider = "command" runs it: remove it, or move options to `args`'
    for word in _overriding_args(route, rules):
        yield f"args: {word!r} could override the route or the daemon's own options: remove it"
    for variable in route.env:
        if re.fullmatch(rules.variables, variable):
            yield f"env: {variable} could override the route or the agent's home: remove it"


def _model_fault(route: Route, rules: RouteRules) -> str | None:
    if route.model is None:
        return "it is missing"
    model = _CONTEXT_SIZE.sub("", route.model)
    if not _MODEL_ID.fullmatch(model):
        return f"{route.model!a} has a space or a look-alike character that no model id has"
    if not re.search(r"\d", model) or re.search(r"[-:@]latest$", model, re.IGNORECASE):
        return f"{model!r} is an alias or a generic name, which can mean another model tomorrow"
    if re.fullmatch(r"(opus|sonnet|haiku|fable|claude|codex)-?[\d.-]+", model, re.IGNORECASE):
        return f"{model!r} is only part of a model's id"
    if re.match(r"(claude|gpt)[-_\d]", model, re.IGNORECASE) and re.search(r"[A-Z_]", model):
        return f"{model!r} only looks like an id, which has lower-case letters and hyphens"
    misspelt = (why for pattern, why in rules.misspellings.items() if re.fullmatch(pattern, model))
    return next((f"{model!r} {why}" for why in misspelt), None)


def _effort_fault(route: Route, rules: RouteRules) -> str | None:
    model = _bare(route.model or "")
    fewer = (known for pattern, known in rules.fewer_efforts.items() if re.match(pattern, model))
    efforts = next(fewer, rules.efforts)
    if route.effort in efforts:
        return None
    fix = "write " + " or ".join(f'"{effort}"' for effort in efforts)
    if route.effort is None:
        return f"it is missing: {fix}"
    return f"{route.provider} would refuse or change {route.effort!a} for this model: {fix}"


def _overriding_args(route: Route, rules: RouteRules) -> Iterator[str]:
    options = rules.options.split()
    for before, word in pairwise(("", *route.args)):
        option = word.partition("=")[0] if word.startswith("--") else word[:2]
        overrides = re.fullmatch(rules.settings, _setting(before, word, rules.setting_options))
        if "\0" in word or word == "--" or option in options or overrides:
            yield word


def _setting(before: str, word: str, options: tuple[str, ...]) -> str:
    """The key that this word sets, whether it follows its option or is joined to it."""
    starts = (option + ("=" if option.startswith("--") else "=?") for option in options)
    if options and (joined := re.fullmatch(f"(?:{'|'.join(starts)})(.+)", word, re.DOTALL)):
        word = joined[1]
    elif before not in options:
        return ""
    return re.sub(r"[\s\"']", "", word.partition("=")[0])
