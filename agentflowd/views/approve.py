"""What the owner is asked to approve."""

import shlex
from collections.abc import Collection, Iterable, Iterator

from pydantic import BaseModel

from agentflowd.core.common.globs import EVERYTHING
from agentflowd.core.launch import budget
from agentflowd.core.model import Plan, Policy, Row, TaskSpec, task_graph
from agentflowd.core.owner import approval
from agentflowd.core.owner.approval import Fate
from agentflowd.core.proof import doubts, rows
from agentflowd.providers import AGENTS
from agentflowd.supervisor.operations.approve import Proposal
from agentflowd.views.base import Spoken, table


class Preview(Spoken):
    root: str
    digest: str
    unchanged: bool
    plan: Plan
    policy: Policy
    base: str
    target: str | None
    path: str
    launchable: int
    cap: int
    review_allowance: int
    fates: dict[str, Fate]
    allowed: dict[str, list[str]]  # By task: what `retry --allow` added, and goes on holding.
    notes: list[str]

    def lines(self) -> Iterable[str]:
        if self.unchanged:
            return [
                f"{self.root} is already approved, and has not changed.",
                *(
                    f"{name} may still write what `retry --allow` added: {', '.join(paths)}."
                    for name, paths in self.allowed.items()
                ),
            ]
        worked = {spec.id for spec in task_graph.worked(self.plan.tasks)}
        return [
            f"{self.root}: {self.plan.goal}",
            f"Base {self.base[:12]} ({self.target or 'detached'}), staged on agentflow/{self.root}",
            *(line for row in self.plan.acceptance for line in _row(row, "  ")),
            "\nTasks",
            *(line for spec in self.plan.tasks for line in self._task(spec, spec.id in worked)),
            *(
                f"  {name} [{fate}]"
                for name, fate in self.fates.items()
                if fate in ("revert", "cancel")
            ),
            "\nRoutes",
            *table(list(self._routes())),
            "\nTerms",
            *table([(name, value) for name, value in self._terms() if value]),
            *(f"\nNote: {note}" for note in self.notes),
        ]

    def _task(self, spec: TaskSpec, worked: bool) -> Iterator[str]:
        fate = f" [{self.fates[spec.id]}]" if spec.id in self.fates else ""
        yield f"  {spec.id}{fate}: {spec.label}"
        facts = {
            "writes": "everything" if spec.boundary == (EVERYTHING,) else ", ".join(spec.boundary),
            "and by `retry --allow`": ", ".join(self.allowed.get(spec.id, ())),
            "route": spec.route if worked else "",
            "reviewed by route": spec.review_route if worked and rows.is_reviewed(spec) else "",
        }
        said = [f"{name} {value}" for name, value in facts.items() if value]
        said.append(phrase(spec, but={"id", "title", "prompt", "acceptance", "writes", "route"}))
        if any(said):
            yield f"      {'; '.join(filter(None, said))}"
        if spec.prompt != spec.label:
            yield from (f"      > {line}".rstrip() for line in spec.prompt.splitlines())
        yield from (line for row in spec.acceptance for line in _row(row, "      "))

    def _routes(self) -> Iterator[tuple[str, str, str]]:
        for name, route in self.policy.routes.items():
            what = [route.model, route.effort, shlex.join((*route.command, *route.args))]
            if rest := phrase(route, but={"provider", "model", "effort", "command", "args"}):
                what.append(f"({rest})")
            yield name, route.provider, " ".join(filter(None, what))

    def _terms(self) -> Iterator[tuple[str, str | None]]:
        policy = self.policy
        # `setup` and `verify` of the plan are in the effective policy.
        of_plan = terms(self.plan, but={"id", "goal", "acceptance", "tasks", "setup", "verify"})
        of_policy = terms(policy, but={"routes", "permissions", "sandbox", "limits"}, defaults=True)
        yield from ((key, words(value)) for key, value in (*of_plan, *of_policy))
        if not policy.verify:
            yield "verify", "none beyond the rows' checks"
        yield "permissions", ", ".join(key for key, _ in terms(policy.permissions)) or "none"
        off = policy.sandbox.mode == "off"
        yield "sandbox", "OFF: workers can do all that you can" if off else "on"
        yield from ((f"  {key}", words(value)) for key, value in terms(policy.sandbox))
        if not policy.sandbox.is_open:
            yield (
                "  reaches",
                "the provider, package registries and what `setup` and `verify` reach",
            )
        yield "limits", phrase(policy.limits) or "the defaults"
        frozen = "as frozen earlier" if self.fates else f"{self.launchable} if nothing fails"
        yield "launch cap", f"{self.cap} ({frozen})"
        yield "reviews", f"up to {self.review_allowance} more, of work that its checks do not prove"
        if policy.limits.spend_usd:
            priced = [name for name, agent in AGENTS.items() if agent.reports_price]
            unpriced = [name for name, each in policy.routes.items() if each.provider not in priced]
            cap = f"${policy.limits.spend_usd:g}"
            if unpriced:
                cap += f" (not counting {', '.join(unpriced)}, which report no price)"
            yield "spend cap", cap
        yield "pinned", f"with your PATH, as {self.digest[:19]}"


def preview(proposal: Proposal) -> Preview:
    pinned, checkout = proposal.approval, proposal.checkout
    root = proposal.existing.root if proposal.existing else None
    notes = []
    if checkout.dirty and not root:
        notes.append(
            "Uncommitted changes are left out: work starts from the last commit. "
            "The plan and policy need no commit."
        )
    allowed = approval.lasting_allowances(root, pinned) if root else {}
    for task in root.tasks.values() if root else ():
        if task.allowed and task.planned and task.id not in allowed:
            notes.append(f"{task.id} loses what `retry --allow` added: {', '.join(task.allowed)}.")
    writers = (spec for spec in task_graph.worked(pinned.plan.tasks) if spec.boundary)
    if not all(doubts.can_review(pinned.policy, spec) for spec in writers):
        notes.append(
            "No route can review: add [routes.review]. Without it, a lost test or an unnamed "
            "change to tests is put to you, and other work that its checks do not prove lands "
            'marked "not proven, not reviewed".'
        )
    cap = root.cap if root else budget.cap_for(pinned.plan, pinned.policy)
    return Preview(
        root=pinned.plan.id,
        digest=pinned.digest,
        unchanged=bool(root and approval.is_unchanged(root, pinned)),
        plan=pinned.plan,
        policy=pinned.effective_policy,
        base=root.base if root else pinned.base,
        target=pinned.target,
        path=pinned.path,
        launchable=budget.launchable(pinned.plan),
        cap=cap,
        review_allowance=cap,
        fates=approval.fates(root, pinned) if root else {},
        allowed=allowed,
        notes=[*notes, *checkout.notes, *proposal.remarks],
    )


def _row(row: Row, margin: str) -> Iterator[str]:
    rest = phrase(row, but={"id", "text", "check"})
    yield f"{margin}{row.id}{f' [{rest}]' if rest else ''}: {row.text}"
    if row.check:
        yield margin + "  $ " + row.check.replace("\n", "\n    " + margin)


class ApprovalGiven(Spoken):
    root: str
    revision: int
    changed: bool
    seq: int
    cap: int
    cap_to_finish: int | None  # Set when the frozen cap cannot cover the plan.

    def lines(self) -> Iterable[str]:
        revision = f" as revision {self.revision}" if self.revision > 1 else ""
        yield f"Approved {self.root}{revision}." if self.changed else "Nothing changed."
        if self.cap_to_finish:
            revise = f'budget revise --new-cap {self.cap_to_finish} --reason "WHY"'
            yield f"Its cap of {self.cap} launches will not last: `agentflowctl {revise}`"


def terms(
    model: BaseModel, *, but: Collection[str] = (), defaults: bool = False
) -> Iterator[tuple[str, object]]:
    """Each key as a file spells it, with its value. An empty default says nothing."""
    for name, field in type(model).model_fields.items():
        value = getattr(model, name)
        is_default = value == field.get_default(call_default_factory=True)
        if name not in but and (not is_default or (defaults and value)):
            yield field.alias or name, value


def phrase(model: BaseModel, *, but: Collection[str] = (), defaults: bool = False) -> str:
    found = terms(model, but=but, defaults=defaults)
    return "; ".join(f"{key} {words(value)}" for key, value in found)


def words(value: object) -> str:
    match value:
        case BaseModel():
            return f"({phrase(value, defaults=True)})"
        case dict():
            return ", ".join(f"{key} {words(each)}" for key, each in value.items())
        case tuple() | list():
            return ", ".join(map(words, value)) or "none"
        case bool():
            return str(value).lower()
        case float():
            return f"{value:.12g}"
    return "none" if value is None else str(value)
