"""Earlier rounds of each task. The state has only the last; the journal has them all."""

from dataclasses import dataclass, field

from pydantic import BaseModel

from agentflowd.core.common import one_line
from agentflowd.core.common.text import gist
from agentflowd.core.model import Event, Root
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


@dataclass
class History:
    reviews: dict[str, Review] = field(default_factory=dict)  # By launch.
    setbacks: list[Setback] = field(default_factory=list)
    _writers: dict[str, str] = field(default_factory=dict)

    def note(self, root: Root, event: Event) -> None:
        match event:
            case LaunchAuthorised() if not (launch := root.launches[event.launch]).axis:
                self._writers[launch.task] = launch.id
            case TaskFinished():
                self._writers.pop(event.task, None)
            case SentBack():
                writer, why = self._writers.pop(event.task, None), gist(event.feedback)
                self.setbacks.append(
                    Setback(
                        task=event.task, launch=writer, kind=event.setback, why=one_line(why, 400)
                    )
                )
            case VerdictGiven():
                review = Review(task=event.task, axis=event.axis, verdict=event.verdict)
                self.reviews[event.verdict.launch] = review


async def history_of(supervisor: Supervisor) -> History:
    history, root = History(), supervisor.root
    eventful = any(len(task.launches) > 1 or task.feedback for task in root.tasks.values())
    if eventful and not (supervisor.problem or supervisor.opening):
        async for records in supervisor.records(0, lambda: False):
            for record in records:
                history.note(supervisor.root, record.event)
    return history
