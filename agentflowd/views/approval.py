"""What the owner is asked to approve."""

from collections.abc import Iterable, Iterator

from agentflowd.core import approval, budget, graph, rows
from agentflowd.core.approval import Fate
from agentflowd.core.globs import EVERYTHING
from agentflowd.core.plan import Plan, Row, TaskSpec
from agentflowd.core.policy import Policy
from agentflowd.core.text import counted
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
    fates: dict[str, Fate]
    notes: list[str]

    def lines(self) -> Iterable[str]:
        if self.unchanged:
            return [f"{self.root} is already approved, and has not changed."]
        worked = {spec.id for spec in graph.worked(self.plan.tasks)}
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
            "needs": ", ".join(spec.needs),
            "writes": "everything" if spec.boundary == (EVERYTHING,) else ", ".join(spec.boundary),
            "route": spec.route if worked else "",
            "reviewed by route": spec.review_route if worked and rows.is_reviewed(spec) else "",
            "permissions": ", ".join(spec.permissions),
            "runner": spec.runner,
            "skills": ", ".join(spec.skills),
            "ci": ", ".join(spec.ci.workflows) if spec.ci else "",
            "repairs": f"{spec.ci.triage.route} in {', '.join(spec.ci.triage.writes)}"
            if spec.ci and spec.ci.triage
            else "",
        }
        if said := "; ".join(f"{name} {value}" for name, value in facts.items() if value):
            yield f"      {said}"
        yield from (line for row in spec.acceptance for line in _row(row, "      "))

    def _routes(self) -> Iterator[tuple[str, str, str]]:
        for name, route in self.policy.routes.items():
            what = [route.model, route.effort, *route.command, *route.args]
            if route.env:
                what.append(f"(env {', '.join(route.env)})")
            if route.fallback:
                what.append(f"(fallback {route.fallback})")
            yield name, route.provider, " ".join(filter(None, what))

    def _terms(self) -> Iterator[tuple[str, str | None]]:
        policy, sandbox = self.policy, self.policy.sandbox
        yield from (
            ("setup", policy.setup),
            ("verify", policy.verify or "none beyond the rows' checks"),
        )
        yield from (("regenerate", policy.regenerate), ("shared", ", ".join(policy.shared)))
        yield "copied in", ", ".join(policy.copy_ignored)
        yield (
            "permissions",
            ", ".join(name for name, given in policy.permissions if given) or "none",
        )
        yield "sandbox", "OFF: workers can do all that you can" if sandbox.mode == "off" else "on"
        for opening in ("writable", "readable", "sockets", "env", "hosted_env"):
            yield f"  {opening}", ", ".join(getattr(sandbox, opening))
        yield (
            "at once",
            f"{counted(policy.max_workers, 'worker')}, {counted(policy.max_checks, 'check')}",
        )
        frozen = "as frozen earlier" if self.fates else f"{self.launchable} if nothing fails"
        yield "launch cap", f"{self.cap} ({frozen})"
        if policy.limits.spend_usd:
            unpriced = [name for name, route in policy.routes.items() if route.provider != "claude"]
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
        cap=root.cap if root else budget.cap_for(pinned.plan, pinned.policy),
        fates=approval.fates(root, pinned) if root else {},
        notes=[*notes, *checkout.notes, *proposal.remarks],
    )


def _row(row: Row, margin: str) -> Iterator[str]:
    lane = "" if row.local else f" [{row.needed_lane}]"
    yield f"{margin}{row.id}{lane}: {row.text}"
    if row.check:
        yield margin + "  $ " + row.check.replace("\n", "\n    " + margin)
