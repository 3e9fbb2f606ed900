"""Measures exactly what a worker is sent."""

from collections.abc import Sequence

from agentflowd.core.common import Refusal, Value, digest
from agentflowd.core.model.facts import SentFile


class HandoffSize(Value):
    files: int
    bytes: int
    duplicate_bytes: int
    digest: str
    limit: int | None  # None: uncalibrated.

    @property
    def oversized(self) -> bool:
        return self.limit is not None and self.bytes > self.limit


def manifest(files: Sequence[SentFile]) -> str:
    return "".join(f"{file.digest} {file.size} {file.path}\n" for file in files)


def measure(files: Sequence[SentFile], limit: int | None) -> HandoffSize:
    total = sum(file.size for file in files)
    return HandoffSize(
        files=len(files),
        bytes=total,
        duplicate_bytes=total - sum({file.digest: file.size for file in files}.values()),
        digest=digest("".join(f"{file.digest} {file.path}\n" for file in files)),
        limit=limit,
    )


def status(sent: HandoffSize, exception: str | None, decision_ref: str | None) -> str:
    """For a manual preflight, which may except one exact package. Dispatch has no exception."""
    if exception and not (decision_ref or "").strip():
        raise Refusal("no-decision", "a package exception needs --decision-ref")
    if sent.limit is None:
        return "uncalibrated"
    if not sent.oversized:
        return "within-limit"
    return "excepted" if exception == sent.digest else "over-limit"


def faults(sent: HandoffSize, exception: str | None = None) -> list[str]:
    if not sent.oversized or exception == sent.digest:
        return []
    return [
        f"The package of {sent.bytes:,} bytes is over its limit of {sent.limit:,}: "
        "give the task less context, or raise package_limits."
    ]
