"""The launch budget, with each of its measures apart."""

from collections.abc import Iterable

from agentflowd.core.chat import usage
from agentflowd.core.common import counted
from agentflowd.core.launch import budget
from agentflowd.core.model import Root
from agentflowd.core.model.records import BudgetRevision
from agentflowd.core.model.stages import is_closed
from agentflowd.views.base import View, clock_time, table


class BudgetView(View):
    launchable: int
    frozen_cap: int
    cap: int
    launches: int
    reviews: int
    review_allowance: int
    active: int
    open_tasks: int
    serial_path: int
    external_waits: int
    still_needed: int
    forecast: int
    will_last: bool
    enough: int
    list_price_usd: float
    unpriced_launches: int
    spend_cap_usd: float | None
    until: float | None
    failures: dict[str, int]
    revisions: list[BudgetRevision]

    def lines(self) -> Iterable[str]:
        verdict = (
            "the cap should last" if self.will_last else f"a cap of {self.enough} would finish"
        )
        unpriced = (
            f"; no price was reported for {counted(self.unpriced_launches, 'launch', 'launches')}"
        )
        spend_cap = f" of ${self.spend_cap_usd:g}" if self.spend_cap_usd else ""
        yield from table(
            [
                (
                    "frozen cap",
                    f"{self.frozen_cap}, for {self.launchable} launches if nothing fails",
                ),
                ("launches", f"{self.launches} of {self.cap}"),
                ("demanded reviews", f"{self.reviews} of {self.review_allowance}"),
                ("active now", str(self.active)),
                ("open tasks", str(self.open_tasks)),
                ("serial path", str(self.serial_path)),
                ("external waits", str(self.external_waits)),
                ("forecast", f"{self.forecast} launches in all: {verdict}"),
                (
                    "spend",
                    f"${self.list_price_usd:.2f}{spend_cap}, an estimate at list price"
                    + (unpriced if self.unpriced_launches else ""),
                ),
                *([("until", clock_time(self.until))] if self.until else []),
            ],
            "",
        )
        for approach, failures in self.failures.items():
            yield f"approach {approach}: {counted(failures, 'failure')} since the last decision"
        for each in self.revisions:
            change = f"{each.earlier_cap} to {each.cap}, with {each.launches} used"
            yield f"revised {clock_time(each.at)}: {change}, by {each.decision}"


def budget_view(root: Root) -> BudgetView:
    forecast, revisions = budget.forecast(root), root.budget_revisions
    waits = (task for task in root.tasks.values() if task.spec.task_class == "external_wait")
    return BudgetView(
        launchable=root.launchable,
        frozen_cap=revisions[0].earlier_cap if revisions else root.cap,
        cap=root.cap,
        launches=root.spent,
        reviews=root.reviews_spent,
        review_allowance=root.review_allowance,
        active=sum(launch.stage == "running" for launch in root.index.live.values()),
        open_tasks=root.index.open,
        serial_path=budget.serial_path(root),
        external_waits=sum(not is_closed(task.stage) for task in waits),
        still_needed=budget.still_needed(root),
        forecast=forecast,
        will_last=forecast <= root.cap,
        enough=budget.enough(root),
        list_price_usd=root.spend_usd,
        unpriced_launches=usage.unpriced(root),
        until=root.until,
        failures=root.failures,
        spend_cap_usd=root.policy.limits.spend_usd,
        revisions=revisions,
    )
