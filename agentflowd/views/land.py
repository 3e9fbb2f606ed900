"""What `land` and `clean` answer."""

from collections.abc import Iterable, Iterator

from agentflowd.core.common import counted, plain, some
from agentflowd.core.staging import commit_messages, ready_to_land
from agentflowd.supervisor.operations.land import Errand
from agentflowd.supervisor.operations.resolution_diffs import Resolution
from agentflowd.views.base import NOT_PROVEN, Spoken, View
from agentflowd.views.status import Outcome, outcome


class Landed(Outcome, Spoken):
    commit: str | None  # What the target now has. None: nothing has landed.
    resolutions: list[Resolution]  # To go on, send their commits as `accept`.
    shown: str  # The resolutions as text.


class Cleaned(View):
    dry_run: bool
    retired: list[str]
    dropped: dict[str, list[str]]  # The commits of those roots that are nowhere else.
    kept: dict[str, list[str]]  # Roots that are over, with their work that never landed.

    def lines(self) -> Iterable[str]:
        verb = "Would retire" if self.dry_run else "Retired"
        yield f"{verb} {some(self.retired, 50)}." if self.retired else "Nothing to retire."
        for name, commits in self.dropped.items():
            yield f"These commits {'are' if self.dry_run else 'were'} only on the refs of {name}:"
            yield from (f"  {commit}" for commit in commits)
        for name, work in self.kept.items():
            yield f"{name} has work that never landed; `clean --yes` drops it:"
            yield from (f"  {each}" for each in work)


def landed(errand: Errand, message: str = "") -> Landed:
    exit_status = 0
    if refusal := errand.stopped:
        message, exit_status = refusal.message, NOT_PROVEN if refusal.reason == "not-proven" else 1
    elif errand.unseen:
        message = "Nothing has landed yet. `agentflowctl land --yes` accepts what the agent did."
        exit_status = NOT_PROVEN
    said = outcome(errand.supervisor, message or " ".join(_account(errand)), exit_status)
    shown = plain("\n".join(line for each in errand.unseen for line in _resolution(each)))
    return Landed(**dict(said), commit=errand.commit, resolutions=errand.unseen, shown=shown)


def _account(errand: Errand) -> Iterator[str]:
    root, found = errand.supervisor.root, errand.survey
    assert found and errand.commit
    if not found.commits:
        yield f"{found.target} already has the work."
        return
    yield f"{found.target} now has {errand.commit[:12]}."
    if found.has_moved:
        yield f"It had moved, so {counted(len(found.commits), 'commit')} went on top of it."
    if own := [
        each.commit[:12] for each in found.commits if not commit_messages.task_of(root, each)
    ]:
        yield f"That includes what was committed on {root.branch} by hand: {some(own)}."
    if errand.partial and (untested := ready_to_land.untested(root)):
        yield f"These rows of that work are still untested: {some(untested)}."


def _resolution(each: Resolution) -> Iterator[str]:
    did = f"resolved conflicts in {some(each.conflicts, 50)}" if each.conflicts else "mended it"
    review = "A review approved that" if each.reviewed else "No review approved that"
    yield f"{each.task} ({each.title}): an agent {did}. {review}."
    yield f"From git's own attempt to the agent's result, {each.commit[:12]}:\n"
    yield each.diff or "It changed nothing.\n"
