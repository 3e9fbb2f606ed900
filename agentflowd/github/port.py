"""What the supervisor asks of GitHub. Every call can be repeated after a crash.

As in `ports`, a call raises `Refusal` when the owner must mend something, and `Unavailable` when
trying again later may do.
"""

from typing import Protocol

from agentflowd.core.ci import Pull, Run


class Forge(Protocol):
    """One repository on GitHub."""

    @property
    def repository(self) -> str:
        """As `owner/name`."""

    async def runs(self, commit: str) -> list[Run]:
        """One complete listing of the commit's workflow runs."""

    async def failing_log(self, run: Run) -> str:
        """The end of the log of the jobs that failed."""

    async def pull(self, number: int) -> Pull: ...

    async def find_pull(self, branch: str) -> Pull | None:
        """The branch's open pull request, or else its latest."""

    async def open_pull(self, branch: str, base: str, title: str, body: str) -> Pull | None:
        """The branch's open pull request, new as a draft if need be. None: nothing to merge."""

    async def describe(self, pull: Pull, body: str) -> None: ...

    async def ready(self, pull: Pull) -> None: ...

    async def merge(self, pull: Pull, head: str) -> None:
        """Merge, unless the pull request's head is no longer `head`."""

    async def aclose(self) -> None: ...
