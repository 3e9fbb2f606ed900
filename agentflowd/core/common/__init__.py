"""What every topic shares. Nothing here knows of a root.

- A value is frozen, and refuses unknown keys.
- A `Refusal` changed nothing, and names its cause.
- Text from a user or a worker is made plain before anyone sees it.
"""

from agentflowd.core.common.base import Refusal, Value, digest
from agentflowd.core.common.text import counted, fenced, one_line, plain, some

# What nearly every module needs.
__all__ = [
    "Refusal", "Value", "counted", "digest", "fenced", "one_line", "plain", "some",
]  # fmt: skip
