"""One launch's folders: what its worker is given, and what it leaves."""

import json
import stat
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any
from urllib.parse import quote

from agentflowd.core.model.facts import MAX_RESULT_BYTES, Exit, WorkerOutput
from agentflowd.core.model.field_types import ProviderName
from agentflowd.places import Home
from agentflowd.ports import Job, Site
from agentflowd.providers import provider
from agentflowd.providers.base import Folders
from agentflowd.runners import environment, logs
from agentflowd.runners.wrapper import inbox
from agentflowd.runners.wrapper.order import STARTED, ExitRecord, put
from agentflowd.runners.wrapper.output import redact
from agentflowd.workspace import files

LAST_WORDS_CHARS = 4000
ACTIVITY_CHARS = 200


@dataclass(frozen=True)
class Brief:
    """What a later daemon must know of a launch, and has no job to learn from."""

    provider: ProviderName
    contract: str
    passed: tuple[str, ...]
    seen_as: str = ""  # The worktree's path, as the worker knows it.


class LaunchFolders:
    """Its calls block."""

    def __init__(self, home: Home, root: str, name: str) -> None:
        self._home = home
        self._work = home.root_work(root)
        self.state = home.root_state(root) / "launches" / _folder_name(name)
        self.work = self._work / "launches" / _folder_name(name)
        self.inbox = self.work / "inbox"
        self.result = self.inbox / "result.json"
        self.files = self.work / "files"
        self.contract = self.files / "contract.json"
        self.saved = self.state / logs.SAVED
        self._brief: Brief | None = None

    def run_folder(self, number: int) -> Path:
        return self.state / str(number)

    def has_begun(self) -> bool:
        return any((self.run_folder(n) / STARTED).exists() for n in logs.numbered(self.state))

    def is_latest(self, job: Job) -> bool:
        return logs.numbered(self.state)[-1] == job.run

    def folders(self, job: Job, worktree: Path, seen_as: Path) -> Folders:
        return Folders(
            worktree=worktree,
            seen_as=seen_as,
            inbox=self.inbox,
            files=self.files,
            home=self._work / "homes" / _folder_name(job.home),
            login=self._home.login(job.route.provider),
            cache=self._home.work / "caches" / job.route.provider,
        )

    def furnish(self, site: Site, job: Job, folders: Folders) -> Brief:
        """Before each run. An earlier run's result is not this one's."""
        for folder in (self.inbox, self.files, folders.home, folders.login, folders.cache):
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.inbox.chmod(stat.S_IRWXU)
        files.remove(self.result)
        self.saved.unlink(missing_ok=True)
        self.contract.unlink(missing_ok=True)
        self.contract.write_bytes(job.contract.encode())
        self.contract.chmod(stat.S_IRUSR)
        passed = environment.passed_names(site, hosted=job.hosted, route=job.route.env)
        self._brief = Brief(job.route.provider, job.contract, passed, str(folders.seen_as))
        put(str(self.state), "brief.json", json.dumps(asdict(self._brief)).encode())
        return self._brief

    def annotate(self, job: Job, explain: Callable[[str], str]) -> None:
        """Add to an ended run's log, once, what `explain` has to say about it."""
        run = self.run_folder(job.run)
        words = logs.ending(run, self.render)
        if (notes := explain(words)) and not words.endswith(notes):
            logs.append(run, notes)

    def conclude(self, job: Job, worktree: Path | None, record: ExitRecord) -> Exit:
        run = self.run_folder(job.run)
        words = logs.ending(run, self.render) + record.output
        ended = Exit(
            ending=record.ending,
            status=record.status,
            last_words=words[-LAST_WORDS_CHARS:].strip(),
            denied=tuple(record.denied),
        )
        if worktree is None or not self.inbox.exists():
            return ended
        seen = provider(job.route.provider).observe(
            job,
            self.folders(job, worktree, worktree),
            logs.lines(run),
            ending=record.ending,
            now=record.at,
        )
        if seen.answer is not None and self.is_latest(job):
            self._carry(seen.answer)
        names = ("session", "served_model", "usage", "trouble")
        return ended.model_copy(update={name: getattr(seen, name) for name in names})

    def output(self, commit: str) -> WorkerOutput:
        brief = self._briefed()
        if brief is None:
            return WorkerOutput(commit=commit)
        changed = True
        with suppress(FileNotFoundError, inbox.Unreadable):
            expected = brief.contract.encode()
            changed = inbox.read(str(self.contract), len(expected)) != expected
        try:
            result = inbox.read(str(self.result), MAX_RESULT_BYTES)
        except FileNotFoundError:
            return WorkerOutput(commit=commit, contract_changed=changed)
        except inbox.Unreadable as fault:
            return WorkerOutput(commit=commit, contract_changed=changed, unreadable=fault.why)
        shown = bytes(redact(bytearray(result), environment.secrets(brief.passed, {})))
        return WorkerOutput(
            commit=commit, contract_changed=changed, result=shown, holds_secret=shown != result
        )

    def terms(self) -> dict[str, Any]:
        """The contract, or nothing before the first run is furnished."""
        brief = self._briefed()
        return json.loads(brief.contract) if brief else {}

    def render(self, line: bytes) -> str | None:
        brief = self._briefed()
        if not brief or brief.provider == "command":
            return provider("command").render(line)
        text = provider(brief.provider).render(line)
        return text.replace(f" {brief.seen_as}/", " ") if text and brief.seen_as else text

    def activity(self) -> str:
        with suppress(OSError):
            for number in logs.numbered(self.state)[-1:]:
                return logs.last_said(self.run_folder(number), self.render)[:ACTIVITY_CHARS]
        return ""

    def _briefed(self) -> Brief | None:
        if self._brief is None:
            with suppress(FileNotFoundError, ValueError):
                self._brief = Brief(**json.loads((self.state / "brief.json").read_bytes()))
        return self._brief

    def _carry(self, answer: bytes) -> None:
        """Put it in the place of whatever the worker left there, in one step."""
        draft = self.work / "answer"
        draft.write_bytes(answer)
        self.inbox.chmod(stat.S_IRWXU)
        if self.result.is_dir():
            files.remove(self.result)
        draft.replace(self.result)


def _folder_name(name: str) -> str:
    return quote(name, safe="")
