"""What a worker does with its worktree and its inbox, and what its provider does to it."""

import json

from agentflowd.core.common import globs
from agentflowd.core.model.facts import Exit, Trouble, Usage
from agentflowd.core.model.worker_result import SCHEMA
from tests.simulation.checks import kind_of
from tests.simulation.clock import DAY, HOUR
from tests.simulation.git import MARKER
from tests.simulation.plans import LOCK_FILE, file_of

_TROUBLES = {
    "limit-for-five-hours": ("usage-limit", 5 * HOUR),
    "limit-for-days": ("usage-limit", 3 * DAY),
    "limit-without-reset": ("usage-limit", None),
    "outage": ("outage", None),
    "expired-login": ("login", None),
    "unknown-model": ("unknown-model", None),
}


class Agent:
    def __init__(self, machine, job, seat):
        self._machine, self._fate, self._job, self._seat = machine, machine.fate, job, seat
        self.contract = json.loads(job.contract)

    def edit(self):
        fate, files, writes = self._fate, self._seat.files, self.contract["writes"]
        if self.contract["role"] != "review":
            self._put_back_strays(writes)
        if not writes or fate.befalls("no-edit"):
            return
        signature = f"{self.contract['task']} {self._job.launch}\n"
        # It mends what it may of what fails the checks, and so resolves conflicts.
        for path, text in list(files.items()):
            may = path == LOCK_FILE or globs.covers(writes, path)
            forgotten = MARKER in text and fate.befalls("marker-left")
            if may and kind_of(text) != "good" and not forgotten:
                files[path] = f"good {signature}"
        own = file_of(self.contract["task"])
        if globs.covers(writes, own) and signature not in files.get(own, ""):
            files[own] = f"{fate.first_of('wrong', 'broken', 'clash') or 'good'} {signature}"
        extras = {
            "common-edit": "common/notes" * globs.covers(writes, "common/notes"),
            "lock-edit": LOCK_FILE,
            "test-edit": "tests/test_old",
            "trespass": fate.choice((".agentflow/policy.toml", "elsewhere")),
        }
        for fault, path in extras.items():
            if path and fate.befalls(fault):
                files[path] = f"good {signature}"
        if globs.covers(writes, "tests/test_old") and fate.befalls("test-skip"):
            files["tests/test_old"] = f"skipped {signature}"

    def _put_back_strays(self, writes):
        files, base = self._seat.files, self._machine.repository.files(self._job.base)
        for path in sorted(files | base):
            if path.startswith(".agentflow") or not globs.covers((*writes, LOCK_FILE), path):
                files.pop(path, None)
                files |= {path: base[path]} if path in base else {}

    def finish(self):
        fate, job = self._fate, self._job
        known = {"session": job.resume or job.session, "served_model": job.route.model}
        known["usage"] = Usage(input_tokens=100 * job.run, list_price_usd=0.25 * job.run)
        if trouble := self._trouble():
            return Exit(ending="exited", status=1, trouble=trouble, **known)
        if ending := fate.first_of("timed-out", "silent", "lost"):
            return Exit(ending=ending, **known)
        if fate.befalls("wrong-model"):
            known["served_model"] = "other-1"
        self._seat.result = self._result()
        return Exit(ending="exited", status=0, **known)

    def _trouble(self):
        machine, provider = self._machine, self._job.route.provider
        if trouble := machine.troubles.get(provider):
            if machine.clock.now() < trouble[1]:
                return trouble[0]
            del machine.troubles[provider]
        if provider == "command" or not (fault := self._fate.first_of(*_TROUBLES)):
            return None
        kind, wait = _TROUBLES[fault]
        trouble = Trouble(kind=kind, resets_at=wait and machine.clock.now() + wait, detail=fault)
        if kind == "usage-limit":
            machine.troubles[provider] = trouble, machine.clock.now() + (wait or HOUR)
        return trouble

    def _result(self):
        fate, contract, earlier = self._fate, self.contract, self._machine.results
        rows = contract["acceptanceIds"]
        result = {
            "schema": SCHEMA,
            "task": contract["task"],
            "contractDigest": contract["contractDigest"],
            "outcome": "completed",
            "acceptance": [{"id": row, "status": "passed", "evidence": "Seen"} for row in rows],
        }
        if commit := contract.get("commit"):
            result |= {"verdict": "approve", "reviewedCommit": commit}
        match fate.first_of("no-result", "garbage", "replay", "gives-up", "question", "objection"):
            case "no-result":
                return None
            case "garbage":
                return b'{"outcome": "compl'
            case "replay":
                own = [content for task, content in earlier if task == contract["task"]]
                return fate.choice(own or [content for _, content in earlier] or [None])
            case "gives-up":
                result["outcome"] = "failed"
            case "question":
                result |= {"outcome": "blocked", "question": "Which way?"}
            case "objection" if commit:
                finding = {"text": "A fault", "reproduce": fate.choice((None, "true", "false"))}
                result |= {"verdict": "changes-requested", "findings": [finding]}
        if commit and fate.befalls("stale-verdict"):
            result["reviewedCommit"] = "0" * 40
        elif result.get("verdict") == "approve" and result["outcome"] == "completed":
            self._machine.approvals.add((commit, contract["axis"]))
        earlier.append((contract["task"], json.dumps(result).encode()))
        return earlier[-1][1]
