"""What the supervisor asks of the outside world. Every call can be repeated after a crash.

An adapter raises `Refusal` when the owner must mend something, and `Unavailable` when trying again
later may do.
"""

import errno
from collections.abc import AsyncIterator, Collection, Mapping, Sequence
from typing import Any, Protocol

from agentflowd.core.common import Refusal, Value
from agentflowd.core.model import CommandRun, Policy, Route
from agentflowd.core.model.facts import (
    Change,
    Entry,
    Exit,
    Merge,
    Node,
    PreparedWorktree,
    SentFile,
    SkillPin,
    WorkerOutput,
)
from agentflowd.core.model.field_types import Role
from agentflowd.core.model.workflow_runs import Pull, WorkflowRun
from agentflowd.core.staging.commit_messages import Logged

PANES = ("tmux", "herdr")  # The runners that are the local one, with something to look at.


class Unavailable(Exception):
    """No answer, or a partial one. It proves nothing either way."""


class DiskFull(Unavailable):
    errno = errno.ENOSPC


def is_disk_full(error: Exception | None) -> bool:
    return getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT)


class Pruned(Refusal):
    """A commit that had no ref yet is gone, or part of it is. Making it again mends that."""

    def __init__(self, commit: str) -> None:
        super().__init__("git-failed", f"Commit {commit[:12]} is not whole in the repository.")


class Clock(Protocol):
    def now(self) -> float: ...

    async def sleep_until(self, moment: float) -> None: ...


class Load(Protocol):
    cores: float

    def idle_cores(self) -> float:
        """Since the last call. None are if that was long ago, or if memory is short."""


class Git(Protocol):
    """One repository's objects and refs. Refs are full names, commits are full hashes."""

    async def resolve(self, name: str) -> str | None:
        """The commit that a ref or a revision names, if any."""

    async def tree(self, commit: str) -> str: ...

    async def contains(self, commit: str, ancestor: str) -> bool: ...

    async def count(self, base: str, commit: str) -> int:
        """How many commits `commit` has that `base` lacks."""

    async def missing(self, commits: Sequence[str]) -> list[str]:
        """Those that the repository does not have."""

    async def refs(self, prefix: str) -> dict[str, str]:
        """The refs of that name, folder or glob, each with its commit."""

    async def delete_refs(self, prefix: str) -> None: ...

    async def merge_base(self, one: str, other: str) -> str | None: ...

    async def fork_point(self, ref: str, commit: str) -> str | None:
        """The newest ancestor of `commit` at which `ref` once was, if its reflog tells."""

    async def log(self, commit: str, without: Sequence[str]) -> list[Logged]:
        """The history of `commit` that is in none of the others', oldest first, without merges."""

    async def same_patch(self, commit: str, other: str) -> set[str]:
        """The commits of the first whose very change is also a commit of the other."""

    async def replay(
        self, commits: Sequence[Logged], onto: str, result: str, rest: str
    ) -> list[str]:
        """Make the commits again on `onto`. Gives the head after each, and then the last head.

        That one has the tree of `result`: a path in conflict is taken from there, and what else
        differs makes one more commit, with the message `rest`. An empty commit is left out.
        """

    async def sign_off(self, wanted: bool) -> str:
        """The committer's trailer, if it is wanted here or by git's configuration."""

    async def move(self, ref: str, new: str, old: str | None) -> None:
        """Compare and swap, durably. With `old` None the ref must not exist."""

    async def changes(self, base: str, commit: str) -> list[Change]: ...

    async def links(self, commit: str) -> dict[str, str]:
        """Its symbolic links, with their targets."""

    async def parents(self, commit: str) -> list[str]: ...

    async def last_gc(self) -> float:
        """When the owner's `git gc` was last at work. It may prune a commit that has no ref yet."""

    async def markers(self, base: str, commit: str) -> list[str]:
        """The paths to which `commit` adds conflict markers."""

    async def combine(
        self, tip: str, work: str, message: str, parents: Sequence[str], base: str | None = None
    ) -> Merge:
        """The three-way merge of two commits, as a new commit with exactly these parents."""

    async def revert(self, tip: str, landed: str, message: str) -> Merge:
        """A child of `tip` without what `landed` changed."""

    async def restore(self, commit: str, source: str, paths: Sequence[str]) -> str:
        """`commit` again, with `paths` as they are in `source`."""

    async def overlay(
        self, base: str, source: str, paths: Sequence[str], contents: Mapping[str, bytes]
    ) -> str:
        """A child of `base`, for checks alone: `paths` as in `source`, and these contents."""

    def diff(self, base: str, commit: str) -> AsyncIterator[bytes]: ...

    async def read(self, commit: str, path: str) -> bytes | None: ...

    async def measure(self, commit: str, wanted: Sequence[str]) -> list[SentFile]:
        """The files that the globs cover. Refuses a glob that covers none."""

    async def skill(self, commit: str, name: str) -> tuple[SkillPin, list[SentFile]]:
        """A skill's whole package. Refuses a missing, escaping, cyclic or symlinked reference."""

    async def target(self, branch: str | None, checkout: str) -> str | None:
        """The branch's ref, under its new name if it was renamed. For None, the checkout's."""

    async def fast_forward(self, ref: str, new: str, old: str, dry_run: bool = False) -> None:
        """Move an owner's ref from `old`, with its checkout. Never over uncommitted work."""


class Site(Value):
    """What a runner knows of a root. A new approval makes a new one."""

    key: str
    root: str = "root"  # Its id.
    git_dir: str
    checkout: str
    base: str  # The approved commit: a `command` route's program is taken from it.
    path: str  # The approver's PATH.
    policy: Policy  # With the plan's own `setup` and `verify` already in place.
    hosts: tuple[str, ...] = ()  # Those that `setup` and `verify` reached on an approved commit.
    withdrawals: int = 0  # Reverts so far. What was built before one may be rejected work's.
    rechecked_at: float = 0  # What `setup` made before then may be why a check failed.


class Placement(Value):
    """What a launch's worktree must be."""

    launch: str
    task: str = ""
    start: str  # The commit to check out.
    base: str
    tools: tuple[str, ...] = ()
    despite_setup: bool = False  # Earlier work may have broken `setup`; its writer must mend that.


class Job(Value):
    """One run of a launch. A launch that continues after an interruption runs again."""

    launch: str
    run: int = 1
    role: Role
    route: Route
    base: str
    contract: str  # The JSON for $AGENTFLOW_CONTRACT.
    prompt: str
    answer_schema: dict[str, Any]
    home: str  # Names the agent's private home. A session resumes only where it began.
    session: str  # A UUID for a new session, where the CLI lets us choose.
    resume: str | None = None  # A session to go on with, as `Exit.session` gave it.
    skills: tuple[SkillPin, ...] = ()
    timeout: float
    hosted: bool = False  # Also gets `sandbox.hosted_env`.


class Check(Value):
    commit: str
    base: str
    command: str
    hosted: bool = False
    seals: bool = False  # A first run of `verify` on a tree that is or may become the staging tip.


class Runner(Protocol):
    """Runs one root's workers and checks, confined. Workers outlive the daemon; checks do not."""

    site: Site

    async def blockers(self, routes: Mapping[str, Route], tools: Collection[str]) -> list[str]:
        """Everything that would stop a launch, each with its fix. Repairs nothing."""

    async def prepare(self, placement: Placement) -> PreparedWorktree | CommandRun:
        """Give the launch a worktree of its own. A failed `setup` comes back as its run."""

    async def run(self, job: Job) -> Exit:
        """Start this run unless it ever was started, and wait. Cancelling leaves it running."""

    async def stop(self, job: Job) -> Exit:
        """End this run's processes, or make sure that it never starts."""

    async def collect(self, launch: str, ref: str, parents: Sequence[str]) -> WorkerOutput:
        """Commit the launch's worktree to `ref`, with these parents, and read its inbox.

        Ignored new files make one more commit on top, unless the contract's `writes` names them.
        """

    def retain(self, launches: Collection[str]) -> None:
        """Free the worktree and slot of every other launch. Cheap: called on each transition."""

    async def check(self, check: Check) -> CommandRun:
        """Run `sh -c` in a clean worktree where no worker has run. The caller limits how many."""

    async def regenerate(self, check: Check, paths: Sequence[str]) -> str | CommandRun:
        """Run a check, and give its commit again with `paths` as the command left them."""

    async def await_login(self, route: Route, since: float) -> None:
        """Return once the route's login has changed after that time."""

    def log(self, launch: str, *, follow: bool, raw: bool) -> AsyncIterator[str]: ...

    def activity(self, launch: str) -> str:
        """One line on what the worker last did. Cheap, and empty when unknown."""

    async def clean(self) -> None:
        """Remove the root's worktrees, caches and homes. No launch is live."""

    async def aclose(self) -> None: ...


class Graph(Protocol):
    """The authority on a root's tasks and their dispositions."""

    async def listing(self) -> list[Node]:
        """One complete read of the root and everything under it."""

    async def claim(self, task: str, actor: str) -> None:
        """Claim exactly this task for this actor. Refuses a task that is not ready, or taken."""

    async def record(self, entry: Entry) -> None:
        """Write the entry, and return only when it has been read back."""

    async def keep(self, claims: Mapping[str, str]) -> dict[str, str]:
        """Renew the lease and these claims (actors by task). Gives the lost ones, each with why."""

    async def release(self, but: Collection[str]) -> None:
        """Give up the lease, and every claim but those on these tasks."""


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
