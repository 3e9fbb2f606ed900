"""What a root is made of: its plan and policy, its state, and the events that change it.

- Only an event's `apply` changes the state. It decides nothing, and cannot fail.
- The names and fields of events are the journal's format.
- Facts come in from the adapters, and effects go out to them.
"""

from agentflowd.core.model.events import Event, Events
from agentflowd.core.model.facts import CommandRun
from agentflowd.core.model.plan import Plan, Row, TaskSpec
from agentflowd.core.model.policy import Policy, Route
from agentflowd.core.model.reasons import Reason
from agentflowd.core.model.records import Decision, Work
from agentflowd.core.model.state import Phase, Root
from agentflowd.core.model.task_state import Launch, Task

# What nearly every module needs.
__all__ = [
    "CommandRun", "Decision", "Event", "Events", "Launch", "Phase", "Plan", "Policy", "Reason",
    "Root", "Route", "Row", "Task", "TaskSpec", "Work",
]  # fmt: skip
