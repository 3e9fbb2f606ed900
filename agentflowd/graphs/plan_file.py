"""The graph of a root that came from a plan file."""

from collections.abc import Callable, Collection, Mapping

from agentflowd.core.model.facts import Entry, Node


class PlanFileGraph:
    """The journal is the whole record, so there is nobody else to ask or to tell."""

    def __init__(self, nodes: Callable[[], list[Node]]) -> None:
        self._nodes = nodes

    async def listing(self) -> list[Node]:
        return self._nodes()

    async def claim(self, task: str, actor: str) -> None:
        pass

    async def record(self, entry: Entry) -> None:
        pass

    async def keep(self, claims: Mapping[str, str]) -> dict[str, str]:
        return {}

    async def release(self, but: Collection[str]) -> None:
        pass
