"""Earlier rounds of each task. The state has only the last; the journal has them all."""

from typing import NamedTuple

from pydantic import BaseModel

from agentflowd.core.common import one_line
from agentflowd.core.common.text import gist
from agentflowd.core.model.events.launches import LaunchAuthorised
from agentflowd.core.model.events.tasks import SentBack, TaskFinished, VerdictGiven
from agentflowd.core.model.records import Verdict
from agentflowd.supervisor.root import Supervisor


class Review(BaseModel):
    task: str
    axis: str
    verdict: Verdict


class Setback(BaseModel):
    task: str
    launch: str | None  # None where no launch wrote the work.
    kind: str
    why: str


class History(NamedTuple):
    reviews: dict[str, Review]  # By launch.
    setbacks: list[Setback]


async def history_of(supervisor: Supervisor) -> History:
    history, root, writers = History({}, []), supervisor.root, dict[str, str]()
    eventful = any(len(task.launches) > 1 or task.feedback for task in root.tasks.values())
    if not eventful or supervisor.problem or supervisor.opening:
        return history
    async for records in supervisor.records(0, lambda: False):
        for event in (record.event for record in records):
            match event:
                case LaunchAuthorised(launch=name) if not supervisor.root.launches[name].axis:
                    writers[supervisor.root.launches[name].task] = name
                case TaskFinished():
                    writers.pop(event.task, None)
                case SentBack():
                    writer, why = writers.pop(event.task, None), one_line(gist(event.feedback), 400)
                    setback = Setback(task=event.task, launch=writer, kind=event.setback, why=why)
                    history.setbacks.append(setback)
                case VerdictGiven():
                    history.reviews[event.verdict.launch] = Review(**dict(event))
    return history
