"""How the routes that a plan needs late have answered."""

from collections.abc import Iterator

from agentflowd.supervisor.operations.trial_calls import Call
from agentflowd.views.base import View


class TriedRoutes(View):
    calls: dict[str, Call]

    def lines(self) -> Iterator[str]:
        for name, call in self.calls.items():
            if call.passed:
                yield f"Route {name}, which is needed later, {call.account}."
            else:
                yield f"FAULT: route {name} is needed later, and a trial call failed:"
                yield call.account
