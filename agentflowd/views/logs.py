"""A task's log: each launch's output, between a line on how it began and one on how it ended."""

from collections.abc import AsyncIterator

from agentflowd.core.common import Refusal
from agentflowd.core.model import Launch
from agentflowd.core.model.stages import is_closed
from agentflowd.runners.logs import GAP
from agentflowd.supervisor.root import Supervisor
from agentflowd.views.base import duration
from agentflowd.views.tasks import model_of, outcome_of, part_of


def log_of(
    supervisor: Supervisor, name: str, only: str | None, *, follow: bool, raw: bool
) -> AsyncIterator[str]:
    """Not a generator, so that it refuses before the reply begins."""
    root, task = supervisor.root, supervisor.root.task(name)
    started = [each for each in task.launches if root.launches[each].started]
    if only and only not in task.launches:
        known = ", ".join(started) or "none yet"
        raise Refusal("no-launch", f"{name} has no launch {only}. Its launches: {known}.")
    if not (only or started or (follow and not _is_over(supervisor, name))):
        raise Refusal("no-launch", f"No worker has run for {name}: see `agentflowctl why {name}`.")

    async def texts() -> AsyncIterator[str]:
        position = 0

        def launches() -> list[str]:
            return [only] if only else supervisor.root.task(name).launches

        while True:
            if follow and not only:
                await supervisor.until(
                    lambda: len(launches()) > position or _is_over(supervisor, name)  # noqa: B023
                )
            if position == len(launches()):
                return
            async for text in _of_launch(supervisor, launches()[position], follow, raw):
                yield text
            position += 1

    return texts()


async def without_lines(count: int, texts: AsyncIterator[str]) -> AsyncIterator[str]:
    """All but the first lines, for a reader who has seen those."""
    async for text in texts:
        if text == GAP:
            count = 0  # The count is off from here on, and twice is better than never.
        if (lines := text.count("\n")) <= count and count:
            count -= lines
        else:
            yield text.split("\n", count)[-1]
            count = 0


def _is_over(supervisor: Supervisor, name: str) -> bool:
    task = supervisor.root.task(name)
    return is_closed(task.stage) or bool(task.request) or supervisor.at_rest


async def _of_launch(
    supervisor: Supervisor, name: str, follow: bool, raw: bool
) -> AsyncIterator[str]:
    def launch() -> Launch:
        return supervisor.root.launches[name]

    if follow:
        await supervisor.until(lambda: launch().stage != "reserved")
    if not launch().started:
        return
    yield f"── {name}: {part_of(launch())} on {launch().model or 'route ' + launch().route}\n"
    async for text in supervisor.context.runner_of(launch()).log(name, follow=follow, raw=raw):
        yield text
    if follow:
        await supervisor.until(lambda: launch().ended)
    if ended := launch().ended:
        took = duration(ended - (launch().started or ended))
        served = f", {model_of(launch())}" if launch().model else ""
        yield f"── {name}: {outcome_of(launch())} after {took}{served}\n"
