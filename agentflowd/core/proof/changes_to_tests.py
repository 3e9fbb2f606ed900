"""Which of a work's changes are changes to tests, and which of those the owner never named."""

import configparser
import json
import posixpath
import re
import tomllib
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

from agentflowd.core.common import globs
from agentflowd.core.model import Root, Task
from agentflowd.core.model.facts import Change
from agentflowd.core.proof import rows

_TESTS = re.compile(
    r"(^|/)(tests?|specs?|__tests__|__snapshots__|__mocks__|testdata|e2e)(/|$)"
    r"|(^|/)(__)?fixtures(__)?/|\.(snap|golden)$"
    r"|(^|/)test[_-][^/]*$|(^|/)tests?\.\w+$|[._-](tests?|spec)\.[^/]+$|[a-z]Tests?\.\w+$"
)
_SETTINGS = re.compile(
    r"(^|/)(conftest\.py|\.?pytest\.(ini|toml)|tox\.ini|noxfile\.py|\.coveragerc|\.rspec"
    r"|(jest|vitest|playwright|cypress|karma)\.(config|conf|setup)\.\w+|\.mocharc\.\w+"
    r"|phpunit\.xml(\.dist)?|nextest\.toml)$"
    r"|^(pytest|unittest)(\.py|/__(init|main)__\.py)$"  # `python -m` would run it instead.
)
_MANIFESTS = ("pyproject.toml", "setup.cfg", "package.json")
_TEST_KEY = re.compile(r"test|check|verify|validate|lint|unit|spec|e2e|coverage|tox|^ci$")
# A program whose exit status is the command's: its output goes to no pipe or substitution.
_DECIDING = re.compile(
    r"(?:^|[;&\n]|(?<!\$)\()\s*(?:\w+=\S* +)*"
    r"(?:[\w./= -]*?\b(?:python[\d.]*|(?:ba|z)?sh|node|tsx|ruby|perl|uv run) +((?:-\w+ +)*))?"
    r"[\"']?([\w.][\w./-]*)(?!(?:[^;&|\n]|(?<=>)&)*\|(?!\|))"
)
_FOLDERS = re.compile(r"(?:\bcd +|\bmake\b[^;&|\n]* -C *)[\"']?([\w./-]+)")
_MAKEFILES = ("GNUmakefile", "makefile", "Makefile")
# As rustfmt lays such a module out.
_RUST_TESTS = re.compile(
    rb"^#\[cfg\((?:all\()?test\b.*\n(?:#\[.*\n)*(?:pub\S* )?mod \w+"
    rb"(?:;| \{\r?\n(?>(?:(?!\}).*\n)*)\})\r?\n?",
    re.MULTILINE,
)
_RUST_MODULES = re.compile(rb"^(?:pub\S* )?mod (\w+);", re.MULTILINE)


def of_work(
    changes: Iterable[Change], rewired: Collection[str], checks: Iterable[str]
) -> list[str]:
    """The paths that "the base without the work" takes from the work."""
    scripts = _scripts(checks)
    paths = (change.path for change in changes if not may_hold_tests(change))
    return [path for path in paths if is_test(path) or path in rewired or path in scripts]


def unnamed(
    root: Root, task: Task, changes: Sequence[Change], rewired: Collection[str]
) -> tuple[str, ...]:
    """A wide glob covers tests without naming them. A new test weakens none."""
    naming, scripts = list(filter(is_test, task.writes)), _scripts([root.policy.verify or ""])
    judging = (*rows.of_task(root, task), *rows.of_root(root))
    of_rows = _scripts(placed.command for placed in judging if placed.means == "check")
    return tuple(
        path
        for change in changes
        if _SETTINGS.search(path := change.path)
        or path in rewired
        or path in scripts
        or (change.kind != "added" and (_TESTS.search(path) or path in of_rows))
        if path not in task.writes and not globs.covers(naming, path)
    )


def is_manifest(change: Change) -> bool:
    """A file that holds test settings among much else. A new one can override those above it."""
    return change.path.rpartition("/")[2] in _MANIFESTS


def settings_in(path: str, content: bytes | None) -> Any:
    try:
        if path.endswith(".toml"):
            tools = tomllib.loads((content or b"").decode("utf-8-sig")).get("tool", {})
            return [tools.get(name) for name in ("pytest", "coverage", "tox")]
        if path.endswith(".cfg"):
            settings = configparser.RawConfigParser()
            settings.read_string((content or b"").decode("utf-8-sig"))
            return {name: dict(settings[name]) for name in filter(_TEST_KEY.search, settings)}
        package = json.loads(content or b"{}")
        scripts = {k: v for k, v in package.get("scripts", {}).items() if _TEST_KEY.search(k)}
        return [scripts, *(package.get(name) for name in ("jest", "mocha", "ava", "vitest"))]
    except (ValueError, AttributeError, RecursionError, configparser.Error):
        return content


def may_hold_tests(change: Change) -> bool:
    """Rust keeps unit tests in the file that they test."""
    return change.kind != "deleted" and change.path.endswith(".rs") and not is_test(change.path)


def grafts(sources: Mapping[str, tuple[bytes | None, bytes]]) -> dict[str, bytes]:
    """Old sources with the new ones' tests. Each new module that has tests is declared."""
    found = {p: x for p, (old, new) in sources.items() if (x := with_tests_of(old or b"", new))}
    files = {path.removesuffix(".rs").removesuffix("/mod"): path for path in sources}
    for path, (old, new) in sources.items():
        folder = re.sub(r"((^|/)(lib|main|mod))?\.rs$", "", path)
        for_tests = _RUST_MODULES.findall(b"".join(_RUST_TESTS.findall(new)))
        for name in set(_RUST_MODULES.findall(new)) - set(_RUST_MODULES.findall(old or b"")):
            module = files.get(posixpath.join(folder, name.decode()), "")
            if module and name in for_tests:
                found[module] = sources[module][1]
            elif module in found:
                found[path] = found.get(path, old or b"") + b"\nmod %s;\n" % name
    return found


def with_tests_of(old: bytes, new: bytes) -> bytes | None:
    """The old source with the new one's test modules. None: those are the same."""
    tests = _RUST_TESTS.findall(new)
    if tests == _RUST_TESTS.findall(old):
        return None
    return b"\n".join((_RUST_TESTS.sub(b"", old), *tests))


def rewrites_tests(old: bytes, new: bytes) -> bool:
    """Whether a line of the old source's test modules is changed or gone, imports aside."""
    before, after = (
        (line.strip() for line in b"".join(_RUST_TESTS.findall(source)).splitlines())
        for source in (old, new)
    )
    return not all(line in after for line in before if line and not line.startswith(b"use "))


def is_test(path: str) -> bool:
    return bool(_TESTS.search(path) or _SETTINGS.search(path))


def decides(command: str, writes: Collection[str]) -> bool:
    """The work can be nothing but tests, and the script whose exit status is the command's."""
    scripts = _scripts([command])
    return all(path in scripts or is_test(path) for path in writes)


def _scripts(commands: Iterable[str]) -> set[str]:
    return {
        posixpath.normpath(posixpath.join(folder, path))
        for command in commands
        for flags, program in _DECIDING.findall(command)
        for path in _files_of(program, is_module="-m" in flags.split())
        for folder in ("", *_FOLDERS.findall(command))
    }


def _files_of(program: str, *, is_module: bool) -> Sequence[str]:
    if is_module:
        return [program.replace(".", "/") + ending for ending in (".py", "/__main__.py")]
    return _MAKEFILES if program == "make" else [program]
