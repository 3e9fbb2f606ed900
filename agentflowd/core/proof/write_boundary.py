"""What a diff may touch. A link must mean the same in every clone, so it stays inside."""

import re
from collections.abc import Iterable, Mapping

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


_MOST_HOPS = 40  # A chain that is any longer leads nowhere.


def newly_leaving(before: Mapping[str, str], after: Mapping[str, str]) -> dict[str, str]:
    """Each mapping has all the links of a tree, with their targets."""
    old = {path: target for path, target in before.items() if _leaves(before, path)}
    moved = {target for path, target in old.items() if path not in after and target[0] == "/"}
    return {
        path: target
        for path, target in after.items()
        if old.get(path) != target and target not in moved and _leaves(after, path)
    }


def _leaves(links: Mapping[str, str], path: str) -> bool:
    """Follows it as the system would: `..` after a link starts from that link's target."""
    place: list[str] = []
    ahead, hops = path.split("/")[::-1], 0
    while ahead and hops <= _MOST_HOPS:
        name = ahead.pop()
        if name.lower() == ".git" or (name == ".." and not place):
            return True
        if name == "..":
            place.pop()
        elif (target := links.get("/".join((*place, name)))) is not None:
            if target.startswith("/"):
                return True
            ahead += target.split("/")[::-1]
            hops += 1
        elif name not in ("", "."):
            place.append(name)
    return False
