"""What a diff may touch."""

import re
from collections.abc import Iterable

from agentflowd.core.common import globs
from agentflowd.core.model import Root, Task
from agentflowd.core.model.facts import Change

_OWNERS_OWN = (".agentflow", ".beads")
_WORKFLOWS = re.compile(
    r"(\.github/(workflows|actions)|\.circleci|\.buildkite|\.ci)(/|$)"
    r"|(\.gitlab-ci\.yml|Jenkinsfile|azure-pipelines\.yml)$",
    re.IGNORECASE,
)


def trespasses(root: Root, task: Task, changes: Iterable[Change]) -> list[str]:
    allowed = (*task.writes, *root.policy.shared)
    # A wide glob such as `**` covers the workflows without naming them.
    naming = [glob for glob in task.writes if _WORKFLOWS.match(glob) or glob.startswith(".github")]
    return [
        change.path
        for change in changes
        if change.path.partition("/")[0].lower() in _OWNERS_OWN
        or not globs.covers(naming if _WORKFLOWS.match(change.path) else allowed, change.path)
    ]
