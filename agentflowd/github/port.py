"""What the supervisor asks of GitHub. Every call can be repeated after a crash.

As in `ports`, a call raises `Refusal` when the owner must mend something, and `Unavailable` when
trying again later may do.
"""

from collections.abc import Sequence
from typing import Protocol

from agentflowd.core.model.workflow_runs import Pull, WorkflowRun


class Forge(Protocol):
    """One repository on GitHub."""

    @property
    def repository(self) -> str:
        """As `owner/name`."""

    async def runs(self, commit: str) -> list[WorkflowRun]:
        """One complete listing of the commit's workflow runs."""

    async def failing_log(self, runs: Sequence[WorkflowRun]) -> str:
        """The end of the log of the jobs that failed."""

    async def pull(self, number: int) -> Pull: ...

    async def find_pull(self, branch: str) -> Pull | None:
        """The branch's open pull request, or else its latest."""

    async def open_pull(self, branch: str, base: str | None, title: str, body: str) -> Pull | None:
        """The branch's open pull request, new as a draft if need be. None: nothing to merge.

        Without a `base` it goes to the default branch.
        """

    async def describe(self, pull: Pull, body: str) -> None: ...

    async def ready(self, pull: Pull) -> None: ...

    async def merge(self, pull: Pull, head: str, *, squash: bool = False) -> None:
        """Merge, unless the pull request's head is no longer `head`."""

    async def aclose(self) -> None: ...


class Upstream(Protocol):
    """The git side of that repository."""

    async def tip(self, branch: str) -> str | None: ...

    async def push(self, commit: str, branch: str, replacing: str | None = None) -> None:
        """Make the branch hold the commit. No history is lost but that of `replacing`."""


class GitHubAccess(Protocol):
    def upstream(self, git_dir: str, remote: str) -> Upstream: ...

    async def forge(self, git_dir: str | None, remote: str, repository: str = "") -> Forge:
        """The repository that the remote names, or another on the same host."""
