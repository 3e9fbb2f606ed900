"""How a valid plan will run, as far as that is known before it does."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from itertools import takewhile

from agentflowd.core.common import Value, counted, globs, one_line, some
from agentflowd.core.model import CommandRun, Plan, Policy, TaskSpec, task_graph
from agentflowd.core.model.policy import Sandbox
from agentflowd.core.proof import changes_to_tests, doubts, rows

# Bounds the cost of thousands of different wildcards in one folder.
_MOST_COMPARED = 32


class Caution(Value):
    """Something in a valid plan that its author will hardly want."""

    kind: str
    message: str
    subjects: tuple[str, ...] = ()  # Tasks, or rows.


@dataclass(frozen=True)
class Shape:
    waits: dict[str, list[str]]
    steps: list[list[str]]  # Each task is in the first step that its needs allow.
    critical_path: list[str]


def shape(plan: Plan) -> Shape:
    waits = task_graph.prerequisites({spec.id: spec for spec in plan.tasks})
    depth = task_graph.path_lengths(waits)
    steps: list[list[str]] = [[] for _ in range(max(depth.values()))]
    for name in waits:
        steps[depth[name] - 1].append(name)
    path = [steps[-1][0]]
    while needs := waits[path[-1]]:
        path.append(max(needs, key=depth.__getitem__))
    return Shape(waits, steps, path[::-1])


def overlaps(plan: Plan, policy: Policy, shape: Shape, done: Collection[str]) -> Iterator[Caution]:
    """Only tasks of one step are compared: those are the ones that could have run together."""
    writes = {
        spec.id: globs.exclusive(spec.boundary, policy.shared)
        for spec in task_graph.worked(plan.tasks)
        if spec.id not in done
    }
    for step in shape.steps:
        claims = [(glob, name) for name in step for glob in writes.get(name, ())]
        for glob, (first, *others) in _meetings(claims).items():
            if others:
                what = "everything" if glob == globs.EVERYTHING else glob
                message = (
                    f"{first} may write {what}, so it cannot run beside {some(others, 5)}: "
                    "narrow their `writes`, or list the path in the policy's `shared`."
                )
                yield Caution(kind="overlap", message=message, subjects=(first, *others))


def reviews(
    plan: Plan, policy: Policy, runs: Mapping[str, CommandRun], done: Collection[str]
) -> Iterator[Caution]:
    """The tasks that will need a review which the plan does not ask for."""
    for spec in task_graph.worked(plan.tasks):
        if spec.id in done or spec.review or not spec.boundary:
            continue
        if causes := list(_causes_of_review(spec, runs)):
            fate = "will be reviewed"
            if not doubts.can_review(policy, spec):
                fate = "will land not proven, not reviewed, since no route can review it"
            message = f"{spec.id} {fate}. To avoid that, {', and '.join(causes)}."
            yield Caution(kind="needs-review", message=message, subjects=(spec.id,))


def _causes_of_review(spec: TaskSpec, runs: Mapping[str, CommandRun]) -> Iterator[str]:
    if not doubts.names_its_files(spec):
        yield "name its files and its tests in `writes`"
    checks = [row.check for row in spec.acceptance if row.check and row.local]
    if rows.is_reviewed(spec) or not checks:
        yield "give each of its rows a `check` that fails without the work"
    elif all(changes_to_tests.is_test(glob) for glob in spec.boundary):
        yield "merge it with the task whose code makes its tests pass"
    elif all(changes_to_tests.decides(check, spec.boundary) for check in checks):
        yield "give it a check other than the script that it writes"
    elif all(check in runs and runs[check].passed for check in checks) and _bars_tests(spec):
        yield "let it write a test, since its checks pass on the base"


def _bars_tests(spec: TaskSpec) -> bool:
    return all(
        globs.is_literal(g) and "." in g and not changes_to_tests.is_test(g) for g in spec.boundary
    )


def _meetings(claims: list[tuple[str, str]]) -> dict[str, dict[str, None]]:
    """For each widest glob, the tasks that meet there. It is sought only in a glob's ancestors."""
    widest: dict[tuple[str, ...], list[str]] = defaultdict(list)
    met: dict[str, dict[str, None]] = defaultdict(dict)
    placed = [(tuple(takewhile(globs.is_literal, g.split("/"))), g, name) for g, name in claims]
    for stem, glob, name in sorted(placed, key=lambda c: (len(c[0]), "**" not in c[1])):
        above = (w for n in range(len(stem) + 1) for w in widest.get(stem[:n], ())[:_MOST_COMPARED])
        found = [wide for wide in above if globs.may_overlap([wide], [glob])]
        for wide in found:
            met[wide][name] = None
        if all(next(iter(met[wide])) == name for wide in found) and glob not in found:
            widest[stem].append(glob)
            met[glob][name] = None
    return met


def unapproved(policy: Policy) -> Policy:
    """What may be used before approval: always the sandbox, and none of the policy's openings."""
    sandbox = Sandbox(mode="auto" if policy.sandbox.mode == "off" else policy.sandbox.mode)
    return policy.model_copy(update={"sandbox": sandbox, "copy_ignored": (), "runner": "local"})


def checks_to_try(plan: Plan, policy: Policy, done: Collection[str]) -> dict[str, list[str]]:
    """Each command with its rows. `verify` is meant to pass already, and may take longest."""
    found = defaultdict(list)
    owners = [(spec.id, spec.acceptance) for spec in plan.tasks if spec.id not in done]
    for task, acceptance in (*owners, (None, plan.acceptance)):
        for row in acceptance:
            if row.check and row.local and row.check != policy.verify:
                found[row.check].append(rows.key(task, row.id))
    return dict(found) | ({policy.verify: []} if policy.verify else {})


def on_base(
    policy: Policy, checks: Mapping[str, list[str]], runs: Mapping[str, CommandRun]
) -> Iterator[Caution]:
    """`runs` lacks the commands for which there was no time."""
    tried = unapproved(policy)
    base = "the base"
    if (tried.sandbox, tried.copy_ignored) != (policy.sandbox, policy.copy_ignored):
        base += " (here, without the policy's openings and copied files)"
    if failed := next((run for run in runs.values() if run.ending == "setup-failed"), None):
        message = f"`setup` fails on {base}, so no check was tried: {_last_line(failed)}"
        yield Caution(kind="setup-fails", message=message)
        return
    for command, run in runs.items():
        keys = checks[command]
        if keys and run.passed and not run.is_empty:
            message = (
                f"{some(keys, 5)}: `{one_line(command)}` already passes on the base, so it proves "
                "nothing unless the work adds a test that fails there."
            )
            yield Caution(kind="already-passes", message=message, subjects=tuple(keys))
        elif not keys and not run.passed:
            message = f"`verify` fails on {base}: {_last_line(run)}"
            yield Caution(kind="verify-fails", message=message)
    if left := len(checks) - len(runs):
        message = f"{counted(left, 'command')} did not end in time: allow more with --try-for."
        yield Caution(kind="not-tried", message=message)


def _last_line(run: CommandRun) -> str:
    return one_line(run.output.strip().rpartition("\n")[2], 200) or f"exit status {run.status}"
