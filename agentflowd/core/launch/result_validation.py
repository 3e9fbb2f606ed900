"""A worker's result is untrusted input. It is valid only for the contract that it answers."""

import json
import re
from collections import Counter
from collections.abc import Iterable
from typing import Any

from pydantic import ValidationError

from agentflowd.core.common import Refusal, one_line
from agentflowd.core.common.text import SECRET
from agentflowd.core.model import Launch, Root, Task
from agentflowd.core.model.facts import MAX_RESULT_BYTES, WorkerOutput
from agentflowd.core.model.route_rules import served_matches
from agentflowd.core.model.worker_result import SCHEMA, Result
from agentflowd.core.proof import evidence, rows

MAX_DEPTH = 16

_UNREADABLE = {
    "oversized": f"is over the limit of {MAX_RESULT_BYTES:,} bytes",
    "symlink": "is a symbolic link",
    "not-a-file": "is a FIFO, a folder or a device, not a file",
}


def parse(content: bytes) -> Result:
    if len(content) > MAX_RESULT_BYTES:
        raise _invalid("oversized", _UNREADABLE["oversized"])
    try:
        document = json.loads(content, object_pairs_hook=_object)
        if _depth(document) > MAX_DEPTH:
            raise RecursionError
        text = json.dumps(document, ensure_ascii=False)
        # Written as an escape, a tab or a newline would join the token that follows it.
        if SECRET.search(re.sub(r"\\([bfnrt]|u00[01].)", " ", text)):
            raise _invalid("secret", "holds what looks like a key or a token")
        if not isinstance(document, dict):
            raise _invalid("malformed", "is not a JSON object")
        return Result.model_validate_json(text.encode(errors="replace"))
    except RecursionError:
        raise _invalid("too-deep", f"is nested more than {MAX_DEPTH} deep") from None
    except ValidationError as error:
        faults = (f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in error.errors()[:5])
        raise _invalid("malformed", f"does not follow {SCHEMA}: {'; '.join(faults)}") from None
    except ValueError as error:
        raise _invalid("malformed", f"is not JSON: {error}") from None


def validate(root: Root, launch: Launch, output: WorkerOutput) -> Result:
    if output.unreadable:
        raise _invalid(output.unreadable, _UNREADABLE[output.unreadable])
    if output.holds_secret:
        raise _invalid("secret", "holds the value of a variable that was passed to the worker")
    result, task = parse(output.result or b""), root.tasks[launch.task]
    if result.task != task.id:
        raise _invalid("other-task", f"is for task {result.task!r}, not {task.id!r}")
    if output.contract_changed or result.contract_digest != launch.contract_digest:
        raise _stale(root, task, launch, result.contract_digest)
    assert launch.grant
    if launch.served_model and not served_matches(launch.grant.route, launch.served_model):
        raise _invalid("wrong-model", f"came from {launch.served_model}, not {launch.model}")
    if result.outcome == "blocked" and not result.question:
        raise _invalid("malformed", "is `blocked`, but has no `question`")
    check_rows(root, task, result, reviewing=launch.role == "review")
    if launch.grant.commit and result.outcome == "completed":
        _check_verdict(result, launch.grant.commit)
    return result


def check_rows(root: Root, task: Task, result: Result, *, reviewing: bool = False) -> None:
    known = {placed.row.id: placed for placed in rows.of_task(root, task)}
    claimed = Counter(claim.id for claim in result.acceptance)
    _refuse_rows("unknown-row", "names rows that the task lacks", claimed.keys() - known.keys())
    _refuse_rows("repeated-row", "repeats rows", (name for name, n in claimed.items() if n > 1))
    if result.outcome != "completed" or (reviewing and result.verdict == "changes-requested"):
        return
    if not reviewing:
        _refuse_rows("missing-row", "leaves out rows", known.keys() - claimed.keys())
    for claim in result.acceptance:
        placed = known[claim.id]
        rests_on_its_word = placed.means == "review" and not reviewing
        if claim.status == "failed" or (claim.status == "untested" and rests_on_its_word):
            raise _invalid("contradictory-row", f"claims success, but {claim.id} is {claim.status}")
        if claim.status == "passed" and not claim.evidence:
            raise _invalid("empty-evidence", f"gives no evidence for {claim.id}")
        if rests_on_its_word and (weaker := evidence.weakness(placed.row, claim.lane, claim.scope)):
            raise _invalid("weak-evidence", f"falls short: {weaker}")


def _check_verdict(result: Result, commit: str) -> None:
    if not result.verdict:
        raise _invalid("no-verdict", "has no verdict")
    if result.reviewed_commit != commit:
        named = result.reviewed_commit or "no commit"
        raise _invalid("other-commit", f"gives a verdict on {named}, not on {commit}")


def _stale(root: Root, task: Task, launch: Launch, contract: str) -> Refusal:
    for earlier in (root.launches[name] for name in task.launches if name != launch.id):
        if earlier.contract_digest != contract:
            continue
        if earlier.continuity != root.continuity:
            return _invalid("earlier-incarnation", "answers a contract from before the takeover")
        if earlier.result_digest:
            return _invalid("replay", f"replays the spent contract of launch {earlier.id}")
        if earlier.generation != task.generation:
            return _invalid("earlier-claim", f"answers claim {earlier.generation}, which is over")
    return _invalid("changed-contract", "does not answer the contract that this launch was given")


def _refuse_rows(reason: str, fault: str, names: Iterable[str]) -> None:
    if names := sorted(names):
        raise _invalid(reason, f"{fault}: {', '.join(names[:20])}")


def _invalid(reason: str, fault: str) -> Refusal:
    return Refusal(reason, f"result.json {one_line(fault, 1000)}")  # It may quote the worker.


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(dict(pairs)) < len(pairs):
        raise _invalid("malformed", "gives one key twice")
    return {key: value for key, value in pairs if value is not None}


def _depth(value: object) -> int:
    if not isinstance(value, dict | list):
        return 0
    return 1 + max(map(_depth, value.values() if isinstance(value, dict) else value), default=0)
