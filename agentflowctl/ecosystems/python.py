"""Python projects: uv, Poetry, pip, or the standard library alone."""

import os
import posixpath
import re
import shlex
import shutil
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from agentflowctl.checkout import OwnersCheckout
from agentflowctl.ecosystems.commands import Commands

_FOR_TESTS = ("test", "tests", "testing", "dev")  # The narrowest first.
_MANIFESTS = ("pyproject.toml", "setup.py", "setup.cfg")
_COLLECTED = re.compile(r"(^|/)(test_[^/]*|[^/]*_test)\.py$")  # What pytest finds by itself.
_BARE = re.compile(r"(^|/)tests?\.py$")
_HAS_TESTS = re.compile(r"^class .*TestCase|^class Test|^def test", re.MULTILINE)
_REQUIREMENTS = re.compile(
    r"requirements([-_./](base|dev|tests?|testing))?\.txt"
    r"|(dev|tests?)[-_]requirements\.txt|tests?/requirements\.txt"
)
_NAMES_PYTEST = re.compile(r"(?<![\w.])pytest")
_PIP_SETTINGS = (
    *("/etc/pip.conf", "~/.pip/pip.conf", "~/.config/pip/pip.conf"),
    "~/Library/Application Support/pip/pip.conf",
)
_UV_SETTINGS = ("/etc/uv/uv.toml", "~/.config/uv/uv.toml")
# Without the option, uv would install into the environment that the owner's shell has activated.
_UV_INSTALL = "uv pip install -q -p .venv"
_PIP_INSTALL = ".venv/bin/pip install -q --no-compile"  # What is imported is compiled, and kept.


def python(checkout: OwnersCheckout) -> Commands | None:
    pyproject = checkout.toml("pyproject.toml")
    tools = pyproject.get("tool", {})
    tests = sorted(
        path
        for path in checkout.tracked
        if _COLLECTED.search(path)
        or (_BARE.search(path) and _HAS_TESTS.search(checkout.text(path)))
    )
    if "uv.lock" in checkout.tracked or ("uv" in tools and "poetry" not in tools):
        return _uv(checkout, pyproject, tests)
    if "poetry.lock" in checkout.tracked or "poetry" in tools:
        return _poetry(checkout, pyproject, tests)
    requirements = sorted(filter(_REQUIREMENTS.fullmatch, checkout.tracked))
    packaged = bool({"project", "build-system"} & pyproject.keys() or checkout.text("setup.py"))
    if requirements or packaged:
        return _pip(checkout, pyproject, tests, requirements, packaged=packaged)
    if not tests or {"package.json", "Cargo.toml", "go.mod", "pom.xml"} & checkout.tracked:
        return None  # A stray script does not make another language's project a Python one.
    return _unittest(checkout, tests) or _pip(checkout, pyproject, tests, [], packaged=False)


def _uv(checkout: OwnersCheckout, pyproject: dict[str, Any], tests: list[str]) -> Commands:
    extras, groups = _extras(pyproject), pyproject.get("dependency-groups", {})
    options = [f"--extra {name}" for name in _for_tests(extras)]
    options += [f"--group {name}" for name in _for_tests(groups) if name != "dev"]
    installed = [
        pyproject.get("project", {}).get("dependencies"),
        pyproject.get("tool", {}).get("uv", {}).get("dev-dependencies"),
        *(extras[name] for name in _for_tests(extras)),
        *(groups.get(name) for name in (*_for_tests(groups), "dev")),
    ]
    runner = _runner(checkout, tests, installed)
    setup = " ".join(["uv sync", *options])
    if _lacks_pytest(runner, installed):
        setup += f" && {_UV_INSTALL} pytest"
    return _locked(checkout, "uv", setup, runner and f"uv run --no-sync python {runner}")


def _poetry(checkout: OwnersCheckout, pyproject: dict[str, Any], tests: list[str]) -> Commands:
    own = pyproject.get("tool", {}).get("poetry", {})
    optional = [name for name, group in own.get("group", {}).items() if group.get("optional")]
    options = [f"--with {name}" for name in _for_tests(optional)]
    options += [
        f"--extras {name}" for name in _for_tests(_extras(pyproject) | own.get("extras", {}))
    ]
    installed = [own, pyproject.get("project"), pyproject.get("dependency-groups")]
    runner = _runner(checkout, tests, installed)
    # Poetry's usual place for environments is not writable in every sandbox.
    setup = " ".join(["POETRY_VIRTUALENVS_IN_PROJECT=true poetry install", *options])
    if _lacks_pytest(runner, installed):
        setup += " && poetry run pip install -q pytest"
    return _locked(checkout, "poetry", setup, runner and f"poetry run python {runner}")


def _locked(checkout: OwnersCheckout, tool: str, setup: str, verify: str) -> Commands:
    if f"{tool}.lock" not in checkout.tracked:
        return Commands(tool, setup, verify, ("pyproject.toml",))
    return Commands(tool, setup, verify, (f"{tool}.lock",), f"{tool} lock")


def _pip(
    checkout: OwnersCheckout,
    pyproject: dict[str, Any],
    tests: list[str],
    requirements: list[str],
    *,
    packaged: bool,
) -> Commands:
    manifests = [name for name in _MANIFESTS if name in checkout.tracked] if packaged else []
    wanted = [word for name in requirements for word in ("-r", name)]
    installed: list[Any] = [checkout.text(name) for name in requirements]
    if packaged:
        extras = _extras(pyproject) or _setuptools_extras(checkout)
        wanted += ["-e", "." + "".join(f"[{name}]" for name in _for_tests(extras))]
        installed += [extras[name] for name in _for_tests(extras)]
    groups = pyproject.get("dependency-groups", {})
    for name in _for_tests(groups):
        wanted += ["--group", name]
        installed.append(groups[name])
    runner = _runner(checkout, tests, installed)
    if _lacks_pytest(runner, installed):
        wanted.append("pytest")
    if _uv_can_replace_pip():
        tool, steps, install = "uv", ["uv venv -q --allow-existing"], _UV_INSTALL
    else:
        tool, steps, install = "pip", ["python3 -m venv .venv"], _PIP_INSTALL
        if "--group" in wanted:
            steps.append(f"{install} 'pip>=25.1'")  # The first with that option.
    if wanted:
        steps.append(f"{install} {shlex.join(wanted)}")
    verify = f".venv/bin/python {runner}" if runner else ""
    return Commands(tool, " && ".join(steps), verify, (*manifests, *requirements))


def _uv_can_replace_pip() -> bool:
    """uv reads none of pip's settings, and would look for private packages on the public index."""
    return bool(shutil.which("uv")) and (
        _has_own_index("UV", _UV_SETTINGS) or not _has_own_index("PIP", _PIP_SETTINGS)
    )


def _has_own_index(prefix: str, files: Iterable[str]) -> bool:
    settings = [name for name, value in os.environ.items() if value and name.startswith(prefix)]
    for name in (*files, os.environ.get(f"{prefix}_CONFIG_FILE", os.devnull)):
        with suppress(OSError):
            settings += Path(name).expanduser().read_text("utf-8", "replace").splitlines()
    return any(re.match(r"[\w\s\[-]*index", line, re.IGNORECASE) for line in settings)


def _unittest(checkout: OwnersCheckout, tests: list[str]) -> Commands | None:
    """Only where it is sure to find every test: before Python 3.12, finding none is a pass."""
    folders = {posixpath.dirname(path) for path in tests}
    if len(folders) > 1 or not all(
        posixpath.basename(path).startswith("test")
        and "TestCase" in (source := checkout.text(path))
        and not re.search(r"pytest|^def test", source, re.MULTILINE)
        for path in tests
    ):
        return None
    folder = folders.pop()
    start = f" discover -s {shlex.quote(folder)}" if folder else ""
    if f"{folder}/__init__.py" in checkout.tracked:
        start += " -t ."
    return Commands("unittest", verify=f"python3 -m unittest{start}")


def _runner(checkout: OwnersCheckout, tests: list[str], installed: list[Any]) -> str:
    """What follows `python`. With no test at all, pytest would fail on the base."""
    if "manage.py" in checkout.tracked and not _NAMES_PYTEST.search(str(installed)):
        return "manage.py test"
    named = [] if any(map(_COLLECTED.search, tests)) else [f"./{path}" for path in tests]
    return shlex.join(["-m", "pytest", "-q", *named]) if tests else ""


def _lacks_pytest(runner: str, installed: list[Any]) -> bool:
    return "pytest" in runner and not _NAMES_PYTEST.search(" ".join(map(str, installed)))


def _for_tests(names: Iterable[str]) -> list[str]:
    return sorted(set(names).intersection(_FOR_TESTS), key=_FOR_TESTS.index)[:1]


def _extras(pyproject: dict[str, Any]) -> dict[str, Any]:
    return dict(pyproject.get("project", {}).get("optional-dependencies", {}))


def _setuptools_extras(checkout: OwnersCheckout) -> dict[str, Any]:
    """Only their names: setup.py is a program, and is never run outside the sandbox."""
    source = checkout.text("setup.cfg") + checkout.text("setup.py")
    after = source.partition("extras_require")[2]
    return dict.fromkeys(re.findall(r"""(?:^|["'])(\w+)(?:["']\s*:| *=)""", after, re.MULTILINE))
