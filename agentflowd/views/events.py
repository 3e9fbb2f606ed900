"""The journal's records, for those who watch."""

from datetime import datetime
from typing import Any

from agentflowd.core.common import one_line, some
from agentflowd.core.common.text import gist
from agentflowd.core.model import Event, Root
from agentflowd.core.model.events import launches, proof, root, tasks
from agentflowd.store.records import Record
from agentflowd.views import ci
from agentflowd.views.tasks import part_of

# Too large for a stream; `status` and `handoff preflight` show what they hold.
_BULKY = {"approval", "grant"}


def event_view(state: Root, record: Record) -> dict[str, Any]:
    event = record.event
    launch = state.launches.get(getattr(event, "launch", None) or "")
    task = getattr(event, "task", None) or (launch.task if launch else None)
    news = _news(state, record)
    words = news or event.kind.replace("-", " ")
    return {
        "root": state.id,
        "seq": record.seq,
        "time": record.at,
        "epoch": record.epoch,
        "type": event.kind,
        "task": task,
        "data": event.model_dump(mode="json", exclude=_BULKY),
        "notable": bool(news),
        "tone": _tone(event),
        "text": one_line(
            f"{datetime.fromtimestamp(record.at):%H:%M:%S} {task + ': ' if task else ''}{words}",
            200,
        ),
    }


def _tone(event: Event) -> str | None:
    match event:
        case tasks.TaskFinished() | root.Completed():
            return "good"
        case tasks.SentBack() | tasks.Flaked() | launches.LaunchExited(continues=True):
            return "setback"
        case root.RequestRaised() | root.Halted():
            return "attention"
        case proof.EvidenceRecorded():
            return "good" if event.evidence.passed else "setback"
    return None


def _news(state: Root, record: Record) -> str | None:
    """What someone who follows a run wants to read. None for bookkeeping."""
    match event := record.event:
        case launches.LaunchAuthorised():
            launch = state.launches[event.launch]
            return f"{part_of(launch)} started on {launch.model or 'route ' + launch.route}"
        case launches.LaunchExited(continues=True):
            trouble = event.exit.trouble
            return f"interrupted ({trouble.kind if trouble else 'vanished'}); it will continue"
        case launches.LaunchContinued():
            return "continues"
        case launches.FallbackTaken():
            return f"route {event.route} is stopped; {event.fallback} takes over"
        case tasks.WorkSubmitted():
            return "delivered; checking"
        case tasks.SentBack():
            return f"back to its writer: {gist(event.feedback)}"
        case tasks.Flaked():
            return f"flaky: {some(event.tests)}" if event.tests else f"flaky check: {event.command}"
        case tasks.Doubted():
            return f"its checks do not prove it ({', '.join(each.kind for each in event.doubts)})"
        case tasks.VerdictGiven() if not any(f.disposition for f in event.verdict.findings):
            says = "approves" if event.verdict.approves else "asks for changes"
            return f"{event.axis} review {says}"
        case tasks.TaskFinished():
            return f"landed as {event.commit[:12]}" if event.commit else "done"
        case tasks.TaskDropped():
            return event.disposition
        case proof.EvidenceRecorded() if event.evidence.final and not (
            event.task and event.evidence.passed
        ):
            outcome = "passed" if event.evidence.passed else "failed"
            return f"final check of {event.evidence.row} {outcome}"
        case root.RequestRaised():
            return f"needs you ({event.id}, {event.reason}): {gist(event.message)}"
        case launches.HostsLearnt():
            return f"runs may reach what `setup` and `verify` did: {some(event.hosts)}"
        case launches.HostsDenied():
            return f"denied {some(event.hosts)}; `report` gives the line that would allow it"
        case root.BaselineSettled(passed=True) if state.policy.verify:
            return "the base passes `verify`"
        case root.Started() if state.policy.setup:
            return "started; `setup` runs first, unless an earlier run of it fits"
        case root.Halted():
            return "halted: nothing can move until you answer"
        case root.Started() | root.Paused() | root.Cancelled() | root.Completed():
            return event.kind
    return ci.news(event)
