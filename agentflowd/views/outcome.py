"""The answer to a command that changed a root: where the root now stands."""

from collections.abc import Iterable

from agentflowd.core.model.state import Phase
from agentflowd.supervisor.root import Supervisor
from agentflowd.views import status
from agentflowd.views.base import View


class Outcome(View):
    root: str
    state: Phase
    message: str
    line: str

    def lines(self) -> Iterable[str]:
        return filter(None, (self.message, self.line))


def outcome(supervisor: Supervisor, message: str = "", exit_status: int = 0) -> Outcome:
    return Outcome(
        root=supervisor.identity.id,
        state=supervisor.phase,
        message=message,
        line=status.line(supervisor),
        exit_status=exit_status,
    )
