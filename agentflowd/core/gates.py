"""Gates: tasks that CI proves."""

from collections.abc import Iterator

from agentflowd.core.plan import TaskSpec
from agentflowd.core.policy import Policy


def faults(spec: TaskSpec, policy: Policy) -> Iterator[str]:
    for permission in ("push", "hosted_tests"):
        if not getattr(policy.permissions, permission):
            yield f"ci: the gate is unreachable without the {permission} permission"
