"""What happened to a root. An event is a fact: applying it decides nothing and cannot fail."""

import re
from collections.abc import Iterator
from typing import Any, ClassVar

from agentflowd.core.common import Value
from agentflowd.core.model.state import Root


class Event(Value):
    """The journal's `type` is the class name in kebab case, so renaming one changes the format."""

    kinds: ClassVar[dict[str, type["Event"]]] = {}
    kind: ClassVar[str]

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        cls.kind = re.sub(r"(?<=.)([A-Z])", r"-\1", cls.__name__).lower()
        Event.kinds[cls.kind] = cls

    def apply(self, root: Root, at: float) -> None:
        raise AssertionError(f"{self.kind} has no effect")


# What a rule gives. Each event is applied as it is yielded, so the rule sees its effect on the
# root; a rule that refuses does so before its first event.
Events = Iterator[Event]
