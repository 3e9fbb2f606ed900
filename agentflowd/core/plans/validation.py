"""Faults of a well-formed plan: in its graph, and against its policy."""

import difflib
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping
from graphlib import CycleError, TopologicalSorter
from itertools import islice
from typing import get_args

from agentflowd.core.ci import gates
from agentflowd.core.model import Plan, Policy, Row, TaskSpec, task_graph
from agentflowd.core.model.field_types import Role
from agentflowd.core.model.route_rules import RouteRules, route_faults, sandbox_faults
from agentflowd.core.plans.toml_reading import ODD_SPACES
from agentflowd.core.proof import rows

MOST_FAULTS = 200
_MOST_SUGGESTIONS = 2000  # Comparing names is slow.
_POLICY = ".agentflow/policy.toml"
_UNQUOTED_SPACE = re.compile(f"""'[^']*'?|"[^"]*"?|([{ODD_SPACES}])""")


def plan_faults(plan: Plan, policy: Policy | None) -> list[str]:
    return list(islice(_plan_faults(plan, policy), MOST_FAULTS))


def policy_faults(policy: Policy, agents: Mapping[str, RouteRules]) -> Iterator[str]:
    yield from _command_faults(
        setup=policy.setup, verify=policy.verify, regenerate=policy.regenerate
    )
    for name, route in policy.routes.items():
        yield from route_faults(name, route, agents)
        if route.fallback and route.fallback not in policy.routes.keys() - {name}:
            yield f"routes, {name}, fallback: {route.fallback!r} is not another route"
        elif route.fallback and not set(route.roles) <= set(policy.routes[route.fallback].roles):
            yield f"routes, {name}, fallback: {route.fallback!r} lacks some of this route's roles"
    yield from sandbox_faults(policy, agents)
    for key in policy.package_limits:
        task_class, _, provider = key.partition("/")
        if task_class not in get_args(Role) or provider not in (*agents, "command"):
            yield f'package_limits, {key}: write the key as "class/provider", like "review/claude"'


def _plan_faults(plan: Plan, policy: Policy | None) -> Iterator[str]:
    specs = {spec.id: spec for spec in plan.tasks}
    worked = {spec.id for spec in task_graph.worked(plan.tasks)}
    yield from _duplicates("task", (spec.id for spec in plan.tasks))
    yield from _row_faults(plan.acceptance)
    yield from _command_faults(setup=plan.setup, verify=plan.verify)
    for spec in plan.tasks:
        faults = [
            *_row_faults(spec.acceptance),
            *(f"needs: {_unknown(need, specs)}" for need in spec.needs if need not in specs),
        ]
        if spec.parent and spec.parent not in specs:
            faults.append(f"parent: {_unknown(spec.parent, specs)}")
        if spec.ci and spec.task_class != "external_wait":
            faults.append("class: a task with `ci` is a gate, whose class is external_wait")
        if spec.id in worked and not (spec.prompt or spec.title):
            faults.append("prompt: is missing; say what the agent should do")
        if policy and spec.id in worked:
            faults += _policy_faults(spec, policy)
        if policy and spec.ci:
            faults += gates.faults(spec, policy)
        if policy and spec.ci and spec.ci.triage:
            faults += route_use_faults("ci, triage", spec.ci.triage.route, "coding", policy)
        yield from (f"task {spec.id!r}, {fault}" for fault in faults)
    yield from _cycles(task_graph.prerequisites(specs))


def _policy_faults(spec: TaskSpec, policy: Policy) -> Iterator[str]:
    yield from route_use_faults("route", spec.route, spec.task_class, policy)
    if rows.is_reviewed(spec):
        why = "" if spec.review else " (work that no `check` proves is always reviewed)"
        for fault in route_use_faults("review", spec.review_route, "review", policy):
            yield fault + why
    for permission in spec.permissions:
        if not getattr(policy.permissions, permission):
            yield f"permissions: {permission} is not granted under [permissions] in {_POLICY}"


def route_use_faults(key: str, name: str, role: str, policy: Policy) -> Iterator[str]:
    if not policy.routes:
        yield f"{key}: missing route {name!r}; `agentflowctl init` writes {_POLICY}"
    elif name not in policy.routes:
        yield f"{key}: missing route {name!r}; add [routes.{name}] to {_POLICY}"
    elif role not in policy.routes[name].roles:
        yield f"{key}: route {name!r} may not take the role {role!r}; add it to the route's roles"


def _row_faults(acceptance: Collection[Row]) -> Iterator[str]:
    yield from _duplicates("acceptance", (row.id for row in acceptance))
    for row in acceptance:
        yield from (f"acceptance {row.id!r}, {fault}" for fault in _command_faults(check=row.check))


def _command_faults(**commands: str | None) -> Iterator[str]:
    for key, command in commands.items():
        if odd := "".join(_UNQUOTED_SPACE.findall(command or "")):
            yield (
                f"{key}: has U+{ord(odd[0]):04X}, which looks like a space but is none to the "
                "shell: retype it, or quote it if it is meant"
            )


def _duplicates(kind: str, ids: Iterable[str]) -> Iterator[str]:
    # Ids name refs and folders, and macOS does not tell their cases apart.
    for name, uses in Counter(name.lower() for name in ids).items():
        if uses > 1:
            yield f"{kind} {name!r}: duplicate id, used {uses} times (case does not count)"


def _unknown(name: str, known: Collection[str]) -> str:
    close = difflib.get_close_matches(name, list(islice(known, _MOST_SUGGESTIONS)), n=1)
    return f"unknown task {name!r}" + (f"; did you mean {close[0]!r}?" if close else "")


def _cycles(waits: dict[str, list[str]]) -> Iterator[str]:
    while True:
        try:
            return TopologicalSorter(waits).prepare()
        except CycleError as error:
            cycle = error.args[1][::-1]
        shown = cycle if len(cycle) < 20 else [*cycle[:10], "…", *cycle[-5:]]
        yield f"task {cycle[0]!r}, needs: dependency cycle: {' needs '.join(shown)}"
        waits[cycle[0]].remove(cycle[1])
