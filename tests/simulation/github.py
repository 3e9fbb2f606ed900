"""GitHub in memory: one branch, its pull request, and a workflow that runs on every push."""

from agentflowd.core.common import Refusal
from agentflowd.core.model.workflow_runs import Pull, WorkflowRun
from tests.simulation import checks

WORKFLOW = "ci.yml"


class GitHub:
    def __init__(self, fate, clock, repository):
        self._fate, self._clock, self._repository = fate, clock, repository
        self.head, self._runs = None, {}  # By commit: when its run ends, and how.

    def push(self, commit, branch, replacing=None):
        if self._fate.befalls("refused-push"):
            raise Refusal("push", "The remote refuses the push.")
        if not (self.head and self._repository.contains(self.head, commit)):
            if self.head not in (None, replacing) and not self._repository.contains(
                commit, self.head
            ):
                raise Refusal("remote-diverged", "The branch has other commits.")
            sound = checks.holds("verify", self._repository.files(commit))
            conclusion = self._fate.first_of("failure", "cancelled") or "success"
            ends = self._clock.now() + self._fate.around(30)
            self.head, self._runs[commit] = commit, (ends, conclusion if sound else "failure")

    def tip(self, branch):
        return self.head

    def runs(self, commit):
        if commit not in self._runs or self._fate.befalls("stale-runs"):
            return []
        ends, conclusion = self._runs[commit]
        done = self._clock.now() >= ends or not self._fate.rates
        state = {
            "status": "completed" if done else "queued",
            "conclusion": conclusion if done else None,
        }
        number = list(self._runs).index(commit) + 1
        return [
            WorkflowRun(
                id=number,
                workflow_id=1,
                path=WORKFLOW,
                event="push",
                commit=commit,
                url=f"run/{number}",
                **state,
            )
        ]

    def passed(self, commit):
        return commit in self._runs and self._runs[commit][1] == "success"

    def failing_log(self, runs):
        return "It failed."

    def pull(self, *anything):
        return Pull(number=1, node_id="P", url="pull/1", head=self.head, base="main", state="open")

    open_pull = pull


class Hub:
    """The twin of `Hub`, `Forge` and `Upstream` in one."""

    repository = "owner/name"

    def __init__(self, github, life):
        self._github, self._life = github, life

    def upstream(self, git_dir, remote):
        return self

    async def forge(self, git_dir, remote):
        return self

    def __getattr__(self, name):
        action = getattr(self._github, name)
        return lambda *arguments: self._life.call(action, *arguments, seconds=0.3)
