"""What the adapters observe. The core decides what each observation means."""

from typing import Literal

from agentflowd.core.common import Value
from agentflowd.core.common.base import Prose

MAX_RESULT_BYTES = 1 << 20
MAX_OUTPUT_CHARS = 16_000
# Of workers' own words: as many as one request quotes, and one part of a handoff.
MAX_ASKED_CHARS = 8_000
MAX_HANDED_ON_CHARS = 64_000

TroubleKind = Literal["usage-limit", "outage", "login", "unknown-model"]
NoticeKind = Literal["request", "halt", "completion"]
# What a root's time goes to. The three after "checks" are waited for.
Activity = Literal["agents", "setup", "checks", "owner", "provider", "ci", "daemon"]


class Change(Value):
    """One path of a diff. A rename is a deletion and an addition."""

    path: str
    kind: Literal["added", "modified", "deleted"]
    is_link: bool = False  # Before or after.


class Merge(Value):
    """A commit that combines two lines of work. Conflicted files hold markers."""

    commit: str
    tree: str
    conflicts: tuple[str, ...] = ()


class Outcomes(Value):
    """What a command's test runners said of each test, by a name that holds in any worktree."""

    passed: frozenset[str] = frozenset()
    failed: frozenset[str] = frozenset()
    skipped: frozenset[str] = frozenset()  # Also those that are expected to fail.
    broken: frozenset[str] = frozenset()  # Files or packages whose tests did not load or build.

    @property
    def ran(self) -> frozenset[str]:
        return self.passed | self.failed


class CommandRun(Value):
    """One confined run of a check, or of the `setup` before it."""

    ending: Literal["exited", "timed-out", "not-started", "setup-failed"] = "exited"
    status: int | None = None
    output: str = ""  # The last MAX_OUTPUT_CHARS of both streams, without secrets.
    base_sets_up: bool = False  # `setup` failed here, and then passed on the base.
    tests: Outcomes | None = None  # None: no known test runner was seen.
    reached: tuple[str, ...] = ()  # On the approved commit: the hosts of `setup` and `verify`.
    denied: tuple[str, ...] = ()  # Each as host:port.
    setup_seconds: float = 0  # Of this call: in `setup`, or waiting for it.

    @property
    def passed(self) -> bool:
        return self.ending == "exited" and self.status == 0

    @property
    def is_empty(self) -> bool:
        """A test runner ran, and no test passed."""
        return bool(self.tests and not self.tests.passed)

    @property
    def could_not_execute(self) -> bool:
        """The shell's own statuses for a program that is missing or not executable."""
        return self.ending == "exited" and self.status in (126, 127)


class Usage(Value):
    """A session's running total: providers count on after a resume."""

    input_tokens: int = 0  # The cached ones included.
    cached_tokens: int = 0
    output_tokens: int = 0
    list_price_usd: float | None = None

    def plus(self, other: "Usage") -> "Usage":
        return Usage(**{k: v + (getattr(other, k) or 0) for k, v in self if v is not None})

    def since(self, earlier: "Usage") -> "Usage":
        if self.input_tokens < earlier.input_tokens:
            return self  # The count began again.
        return Usage(
            **{k: max(0, v - (getattr(earlier, k) or 0)) for k, v in self if v is not None}
        )


class Trouble(Value):
    """A failure of the provider, taken from the CLI's own error events."""

    kind: TroubleKind
    resets_at: float | None = None
    detail: Prose = ""


class Exit(Value):
    """How one run of a worker ended. None of its processes is left."""

    # "lost": no exit was recorded, as after a reboot.
    # "gone": its worktree is out of reach for good. Processes may be left, but none can deliver.
    ending: Literal["exited", "timed-out", "silent", "stopped", "lost", "gone", "not-started"]
    status: int | None = None
    session: str | None = None  # The provider's own id, if there is a session to resume.
    served_model: str | None = None  # Only where the provider reports what really served.
    usage: Usage | None = None
    trouble: Trouble | None = None
    last_words: Prose = ""  # The readable end of the output, without secrets.
    denied: tuple[str, ...] = ()  # The hosts that the sandbox kept it from, each as host:port.


class WorkerOutput(Value):
    """What a finished worker left behind."""

    commit: str  # Its worktree, already on a kept ref.
    result: bytes | None = None  # None: the inbox has no result.json.
    unreadable: Literal["oversized", "symlink", "not-a-file"] | None = None
    contract_changed: bool = False
    holds_secret: bool = False  # The result holds the value of a variable that was passed on.
    gone: bool = False  # The worktree is out of reach for good; `commit` is what was saved before.


class PreparedWorktree(Value):
    """A worktree that is prepared for one launch."""

    slot: int
    head: str
    clean: bool = True
    foreign_processes: tuple[int, ...] = ()
    missing_tools: tuple[str, ...] = ()
    pane: str | None = None
    setup_seconds: float = 0  # Of this call: in `setup`, or waiting for it.


class SkillPin(Value):
    name: str
    entry: str  # The entry point's path in the repository.
    entry_digest: str
    package_digest: str


class SentFile(Value):
    path: str
    size: int
    digest: str


class Node(Value):
    """One entry of a complete listing of the task graph."""

    id: str
    parent: str | None
    closed: bool
    changed: bool = False  # It no longer says what was approved.
    awaited: bool = False  # No task, but something outside that the root waits for.


class Entry(Value):
    """Something to write to the graph's own record. `key` makes a replay harmless."""

    key: str
    task: str | None  # None: the root.
    text: str
    closes: bool = False
    reopens: bool = False


class Notice(Value):
    key: str
    kind: NoticeKind
    root: str
    title: str
    body: str
