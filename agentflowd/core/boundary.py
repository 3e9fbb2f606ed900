"""What a diff may touch. Work stays within `writes`, and never rewrites its own judge unseen."""

import configparser
import json
import re
import tomllib
from collections.abc import Collection, Iterable, Sequence
from functools import cache, partial
from typing import Any

from agentflowd.core import globs, rows
from agentflowd.core.facts import Change
from agentflowd.core.state import Root, Task

_OWNERS_OWN = (".agentflow", ".beads")
_WORKFLOWS = re.compile(
    r"(\.github/(workflows|actions)|\.circleci|\.buildkite|\.ci)(/|$)"
    r"|(\.gitlab-ci\.yml|Jenkinsfile|azure-pipelines\.yml)$",
    re.IGNORECASE,
)
_TESTS = re.compile(
    r"(^|/)(tests?|specs?|__tests__|__snapshots__|testdata|e2e)(/|$)"
    r"|(^|/)test_[^/]*$|(^|/)tests?\.\w+$|[._](tests?|spec)\.[^/]+$|[a-z]Tests?\.\w+$"
)
_TEST_CONFIGURATION = re.compile(
    r"(^|/)(conftest\.py|\.?pytest\.(ini|toml)|tox\.ini|noxfile\.py|\.coveragerc|\.rspec"
    r"|(jest|vitest|playwright|cypress|karma)\.(config|conf|setup)\.\w+|\.mocharc\.\w+"
    r"|phpunit\.xml(\.dist)?|nextest\.toml)$"
    r"|^(pytest|unittest)(\.py|/__(init|main)__\.py)$"  # `python -m` would run it instead.
)
_CHECK_SCRIPT = re.compile(
    r"(check|verify|test|lint)([^/]*\.(sh|bash|py|js|mjs|ts|rb)|[^/.]*)$|(^|/)ci(\.sh)?$"
)
# By the program that reads each without being told its name.
_RECIPES = {
    **dict.fromkeys(("GNUmakefile", "makefile", "Makefile"), "make"),
    **dict.fromkeys((".justfile", "justfile", "Justfile"), "just"),
    "Rakefile": "rake",
}
_MANIFESTS = ("pyproject.toml", "setup.cfg", "package.json")
_JUDGING_KEY = re.compile(r"test|check|verify|lint|unit|spec|e2e|coverage|tox|^ci$")


def trespasses(root: Root, task: Task, changes: Iterable[Change]) -> list[str]:
    allowed = (*task.writes, *root.policy.shared)
    # A wide glob such as `**` covers the workflows without naming them.
    naming = [glob for glob in task.writes if _WORKFLOWS.match(glob) or glob.startswith(".github")]
    return [
        change.path
        for change in changes
        if change.path.partition("/")[0].lower() in _OWNERS_OWN
        or not globs.covers(naming if _WORKFLOWS.match(change.path) else allowed, change.path)
    ]


def judge_changes(
    root: Root, task: Task, changes: Sequence[Change], rewired: Collection[str]
) -> tuple[str, ...]:
    """Changes to what judges the work, where `writes` does not name them."""
    words = cache(partial(_words_of_checks, root))  # It reads the whole plan, and is seldom needed.
    naming = [
        glob for glob in task.writes if _TESTS.search(glob) or _TEST_CONFIGURATION.search(glob)
    ]

    def is_judge(change: Change) -> bool:
        path = change.path
        if path in rewired or _TEST_CONFIGURATION.search(path):
            return True
        if path in _RECIPES:  # A new file by one of these names wins over a Makefile.
            is_change = change.kind != "added" or path in ("GNUmakefile", "makefile")
            return is_change and _RECIPES[path] in words()
        return change.kind != "added" and bool(
            _TESTS.search(path) or (_CHECK_SCRIPT.search(path) and path in words())
        )

    return tuple(
        change.path
        for change in changes
        if is_judge(change)
        and change.path not in task.writes
        and not globs.covers(naming, change.path)
    )


def is_manifest(change: Change) -> bool:
    """A file that holds test settings among much else. A new one can override those above it."""
    return change.path.rpartition("/")[2] in _MANIFESTS


def test_settings(path: str, content: bytes | None) -> Any:
    try:
        if path.endswith(".toml"):
            tools = tomllib.loads((content or b"").decode("utf-8-sig")).get("tool", {})
            return [tools.get(name) for name in ("pytest", "coverage", "tox")]
        if path.endswith(".cfg"):
            settings = configparser.RawConfigParser()
            settings.read_string((content or b"").decode("utf-8-sig"))
            return {name: dict(settings[name]) for name in filter(_JUDGING_KEY.search, settings)}
        package = json.loads(content or b"{}")
        scripts = {k: v for k, v in package.get("scripts", {}).items() if _JUDGING_KEY.search(k)}
        return [scripts, *(package.get(name) for name in ("jest", "mocha", "ava", "vitest"))]
    except (ValueError, AttributeError, RecursionError, configparser.Error):
        return content


def _words_of_checks(root: Root) -> set[str]:
    """Of every task's: one task may not loosen what will judge the next."""
    commands = [root.policy.verify, *(placed.row.check for placed in rows.required(root))]
    return {
        word.removeprefix("./")
        for command in filter(None, commands)
        for word in re.findall(r"[\w./-]+", command)
    }
