"""One repository on GitHub. A write whose reply is lost is read back once, never assumed."""

import re
from collections.abc import AsyncIterator, Callable, Mapping, Sequence

from agentflowd.core.common import Refusal
from agentflowd.core.model.facts import MAX_OUTPUT_CHARS
from agentflowd.core.model.workflow_runs import Pull, WorkflowRun
from agentflowd.github import replies
from agentflowd.github.address import Address
from agentflowd.github.replies import read
from agentflowd.github.session import Rejected, Session
from agentflowd.ports import Unavailable

_MAX_LOGS = 4  # The jobs of a matrix mostly fail alike.
_ERROR = "##[error]"
_NOISE = re.compile(
    r"^\ufeff?\d{4}-\d\d-\d\dT[\d:.]+Z |\x1b\[[0-9;?]*[A-Za-z]|[\x00-\x08\x0b-\x1f\x7f]", re.M
)
_READY = """mutation($id: ID!) {
  markPullRequestReadyForReview(input: {pullRequestId: $id}) { pullRequest { isDraft } }
}"""


class GitHub:
    def __init__(self, address: Address, env: Mapping[str, str], now: Callable[[], float]) -> None:
        self.repository = address.repository
        self._url = f"{address.api}/repos/{address.repository}"
        self._graphql = address.graphql
        self._session = Session(address, env, now)

    async def runs(self, commit: str) -> list[WorkflowRun]:
        contents = await self._session.pages(f"{self._url}/actions/runs", head_sha=commit)
        pages = [read(replies.RunsReply, content) for content in contents]
        runs = [run.fact() for page in pages for run in page.workflow_runs]
        listed, total = len(set(runs)), max(page.total_count for page in pages)
        # The listing stops at 1,000 runs, and shifts when one starts between two pages.
        if listed < total:
            raise Unavailable(f"GitHub listed only {listed} of the commit's {total} runs.")
        return runs

    async def failing_log(self, runs: Sequence[WorkflowRun]) -> str:
        failed = []
        # A push and a pull request run the same jobs, so one run of each workflow is enough.
        for run in {run.path: run for run in runs}.values():
            url = f"{self._url}/actions/runs/{run.id}/attempts/{run.attempt}/jobs"
            for page in await self._session.pages(url):
                jobs = read(replies.JobsReply, page).jobs
                failed += [job for job in jobs if job.conclusion in ("failure", "timed_out")]
        del failed[_MAX_LOGS:]
        ends = [await self._job_log(job, MAX_OUTPUT_CHARS // len(failed)) for job in failed]
        return "\n\n".join(ends) or "No job failed: the workflow file itself may be at fault."

    async def _job_log(self, job: replies.JobReply, size: int) -> str:
        url = f"{self._url}/actions/jobs/{job.id}/logs"
        try:
            async with self._session.request("GET", url) as response:
                end = await _failing_end(response.aiter_text(), size)
        except Rejected as refusal:
            # Logs expire, and a runner that died leaves none.
            end = f"Its log is not to be had ({refusal.status})."
        return f"Job {job.name}:\n{end}"

    async def pull(self, number: int) -> Pull:
        content = await self._session.get(f"{self._url}/pulls/{number}")
        return read(replies.PullReply, content).fact()

    async def find_pull(self, branch: str) -> Pull | None:
        # The owner as GitHub has it now: the remote may name one from before a transfer.
        head = f"{(await self._settings()).owner}:{branch}"
        pages = await self._session.pages(f"{self._url}/pulls", head=head, state="all")
        pulls = [
            pull.fact()
            for page in pages
            for pull in read(replies.PullsReply, {"pulls": page}).pulls
        ]
        return max(pulls, key=lambda pull: (pull.state == "open", pull.number), default=None)

    async def open_pull(self, branch: str, base: str | None, title: str, body: str) -> Pull | None:
        if pull := await self._still_open(branch):
            return pull
        base = base or (await self._settings()).default_branch
        try:
            return await self._create({"head": branch, "base": base, "title": title, "body": body})
        except (Unavailable, Rejected) as error:
            if "No commits between" in str(error):
                return None
            if pull := await self._still_open(branch):
                return pull
            raise

    async def _still_open(self, branch: str) -> Pull | None:
        pull = await self.find_pull(branch)
        return pull if pull and pull.state == "open" else None

    async def _create(self, fields: Mapping[str, str]) -> Pull:
        url = f"{self._url}/pulls"
        try:
            content = await self._session.write("POST", url, {**fields, "draft": True})
        except Rejected as refusal:
            # Some plans have no drafts in private repositories.
            if "Draft pull requests are not supported" not in refusal.message:
                raise
            content = await self._session.write("POST", url, fields)
        return read(replies.PullReply, content).fact()

    async def describe(self, pull: Pull, body: str) -> None:
        await self._session.write("PATCH", f"{self._url}/pulls/{pull.number}", {"body": body})

    async def ready(self, pull: Pull) -> None:
        """The REST API cannot take a pull request out of draft."""
        if not pull.draft:
            return
        mutation = {"query": _READY, "variables": {"id": pull.node_id}}
        try:
            content = await self._session.write("POST", self._graphql, mutation)
        except Unavailable:
            if (await self.pull(pull.number)).draft:
                raise
            return
        if errors := read(replies.GraphReply, content).errors:
            raise Refusal("github-refused", f"{pull.url} stays a draft: {errors[0].message}")

    async def merge(self, pull: Pull, head: str, *, squash: bool = False) -> None:
        method = "squash" if squash else (await self._settings()).merge_method
        order = {"sha": head, "merge_method": method}
        url = f"{self._url}/pulls/{pull.number}/merge"
        try:
            read(replies.MergeReply, await self._session.write("PUT", url, order))
        except (Unavailable, Rejected) as error:
            now = await self.pull(pull.number)
            if now.head != head:
                raise Refusal(
                    "head-moved",
                    f"{pull.url} was not merged by this order: its head is {now.head[:12]}, "
                    f"not the proven {head[:12]}. Review what was pushed to it.",
                ) from error
            if now.state != "merged":
                raise

    async def _settings(self) -> replies.RepositoryReply:
        return read(replies.RepositoryReply, await self._session.get(self._url))

    async def aclose(self) -> None:
        await self._session.aclose()


async def _failing_end(chunks: AsyncIterator[str], size: int) -> str:
    """Up to `size` characters that end with the last error, since clean-up steps follow it."""
    room = 4 * size  # Timestamps and colours are most of a short line.
    window = at_error = ""
    async for chunk in chunks:
        window = window[-room:] + chunk
        # An error at the very start of the window would come without what led to it.
        found = window.rfind(_ERROR, max(len(window) - len(chunk) - size, 0))
        if found >= 0:
            line_end = window.find("\n", found)
            at_error = window[: line_end if line_end >= 0 else None][-room:]
    return _NOISE.sub("", at_error or window[-room:])[-size:].strip()
