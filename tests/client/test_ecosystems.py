import importlib
import os
import shutil
import tomllib
from pathlib import Path

import pytest

from agentflowctl import first_policy
from agentflowctl.checkout import OwnersCheckout
from agentflowctl.ecosystems import detect
from agentflowd.core.plans import toml_reading, validation
from agentflowd.providers import NAMES, RULES
from tests.support.repos import Repo, write

TEST = {"tests/test_a.py": "def test_a(): pass\n"}
CASE = "import unittest\nclass A(unittest.TestCase): pass\n"
PROJECT = '[project]\nname = "a"\n'
EXTRAS = PROJECT + '[project.optional-dependencies]\ndev = ["ruff"]\ntests = ["pytest"]\n'
PACKAGE = {"package.json": '{"scripts": {"test": "jest"}}'}
PIP = "python3 -m venv .venv && .venv/bin/pip install -q --no-compile "
UV_RUN = "uv run --no-sync python -m pytest -q"


@pytest.fixture(autouse=True)
def programs(tmp_path, monkeypatch):
    """A machine with git alone, and no settings for pip or uv but those in the home."""
    write(tmp_path, {"bin/git": Path(shutil.which("git"))})
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    monkeypatch.setenv("HOME", str(tmp_path))
    for name in [name for name in os.environ if name.startswith(("PIP_", "UV_"))]:
        monkeypatch.delenv(name)
    python = importlib.import_module("agentflowctl.ecosystems.python")
    for files in ("_PIP_SETTINGS", "_UV_SETTINGS"):
        monkeypatch.setattr(python, files, [f for f in getattr(python, files) if f[0] == "~"])
    return tmp_path / "bin"


def commands_for(tmp_path, files):
    repo = Repo.create(tmp_path / "repo")
    write(repo.path, files)
    repo.git("add", "-A")
    return detect(OwnersCheckout(repo.path))


@pytest.mark.parametrize(
    ("files", "setup", "verify", "shared", "regenerate"),
    [
        (
            TEST | {"pyproject.toml": EXTRAS, "uv.lock": ""},
            "uv sync --extra tests", UV_RUN, "uv.lock", "uv lock",
        ),
        (
            TEST | {"pyproject.toml": PROJECT, "uv.lock": ""},
            "uv sync && uv pip install -q -p .venv pytest", UV_RUN, "uv.lock", "uv lock",
        ),
        (
            TEST | {"poetry.lock": "", "pyproject.toml": (
                '[tool.poetry.group.test]\noptional = true\ndependencies = {pytest = "*"}'
            )},
            "POETRY_VIRTUALENVS_IN_PROJECT=true poetry install --with test",
            "poetry run python -m pytest -q", "poetry.lock", "poetry lock",
        ),
        (
            TEST | {"pyproject.toml": EXTRAS},
            PIP + "-e '.[tests]'", ".venv/bin/python -m pytest -q", "pyproject.toml", "",
        ),
        (
            TEST | {"setup.py": "setup(extras_require={'test': ['mock']})"},
            PIP + "-e '.[test]' pytest", ".venv/bin/python -m pytest -q", "setup.py", "",
        ),
        (
            TEST | {"requirements.txt": "six\n", "requirements/dev.txt": "pytest-cov\n"},
            PIP + "-r requirements.txt -r requirements/dev.txt", ".venv/bin/python -m pytest -q",
            "requirements.txt requirements/dev.txt", "",
        ),
        (
            {"requirements.txt": "django\n", "manage.py": "", "shop/tests.py": CASE},
            PIP + "-r requirements.txt", ".venv/bin/python manage.py test", "requirements.txt", "",
        ),
        ({"tests/test_a.py": CASE}, "", "python3 -m unittest discover -s tests", "", ""),
        (
            {"pyproject.toml": PROJECT, "test.py": CASE, "a/test.py": "helper = 1\n"},
            PIP + "-e . pytest", ".venv/bin/python -m pytest -q ./test.py", "pyproject.toml", "",
        ),
        (TEST, PIP + "pytest", ".venv/bin/python -m pytest -q", "", ""),
        (
            PACKAGE | {"package-lock.json": "{}"},
            "npm ci --no-audit", "CI=true npm test", "package-lock.json",
            "npm install --package-lock-only",
        ),
        (
            {"package.json": '{"scripts": {"test": "echo Error: no test specified && exit 1"}}'},
            "npm install --no-package-lock --no-audit", "", "package.json", "",
        ),
        (
            PACKAGE | {"pnpm-lock.yaml": ""},
            "pnpm install --frozen-lockfile", "CI=true pnpm test", "pnpm-lock.yaml",
            "pnpm install --lockfile-only",
        ),
        (
            PACKAGE | {"yarn.lock": "# yarn lockfile v1\n"},
            "yarn install --frozen-lockfile", "CI=true yarn test", "yarn.lock", "yarn install",
        ),
        (
            PACKAGE | {"yarn.lock": "\n__metadata:\n  version: 8\n"},
            "yarn install --immutable", "CI=true yarn test", "yarn.lock",
            "yarn install --mode=update-lockfile",
        ),
        (
            {"Cargo.toml": "[workspace]\n", "Cargo.lock": "", "go.mod": "", "x/test_x.py": ""},
            "cargo fetch && go mod download", "cargo test --workspace && go test ./...",
            "Cargo.lock go.sum", "cargo update --workspace && go mod tidy",
        ),
        ({"Makefile": ".PHONY: test\ntest := 1\nall check: a\n"}, "", "make check", "", ""),
        ({"README.md": ""}, "", "", "", ""),
    ],
)  # fmt: skip
def test_commands_are_found_and_make_a_valid_policy(
    tmp_path, files, setup, verify, shared, regenerate
):
    text = first_policy.policy(commands_for(tmp_path, files), "claude", "codex")

    policy = toml_reading.read_policy({"policy": tomllib.loads(text)}, NAMES)
    assert not list(validation.policy_faults(policy, RULES))
    assert (policy.setup or "", policy.verify or "") == (setup, verify)
    assert (" ".join(policy.shared), policy.regenerate or "") == (shared, regenerate)


@pytest.mark.parametrize(
    ("settings", "variables", "tool"),
    [
        ({}, {}, "uv"),
        ({".pip/pip.conf": "[global]\n# index-url = https://a.test\ncert = /index"}, {}, "uv"),
        ({".pip/pip.conf": "[global]\nextra-index-url = https://a.test"}, {}, "pip"),
        ({}, {"PIP_INDEX_URL": "https://a.test"}, "pip"),
        ({".config/uv/uv.toml": "[[index]]"}, {"PIP_INDEX_URL": "https://a.test"}, "uv"),
    ],
)
def test_uv_takes_the_place_of_pip_unless_only_pip_knows_the_owners_index(
    tmp_path, programs, monkeypatch, settings, variables, tool
):
    write(tmp_path, settings | {"bin/uv": programs / "git"})
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    pyproject = PROJECT + '[dependency-groups]\ntest = ["pytest"]\n'

    found = commands_for(tmp_path, TEST | {"pyproject.toml": pyproject, "requirements.txt": "six"})

    install = {
        "uv": "uv venv -q --allow-existing && uv pip install -q -p .venv",
        "pip": PIP + "'pip>=25.1' && .venv/bin/pip install -q --no-compile",
    }
    assert found.setup == f"{install[tool]} -r requirements.txt -e . --group test"
    assert found.verify == ".venv/bin/python -m pytest -q"


def test_a_shared_manifest_is_never_regenerated_since_that_would_drop_a_tasks_change(tmp_path):
    found = commands_for(tmp_path, PACKAGE | {"package-lock.json": "{}", "requirements.txt": "six"})

    assert "requirements.txt" in found.shared
    assert not found.regenerate


def test_a_file_that_worktrees_will_lack_does_not_count(tmp_path):
    found = commands_for(tmp_path, PACKAGE | {"package-lock.json": "", ".gitignore": "*-lock.json"})

    assert found.setup == "npm install --no-package-lock --no-audit"


def test_maven_is_run_through_its_wrapper(tmp_path):
    found = commands_for(tmp_path, {"pom.xml": "<project/>", "mvnw": ""})

    assert (found.setup, found.verify) == (
        "./mvnw -B -q dependency:go-offline",
        "./mvnw -B -q test",
    )


@pytest.mark.parametrize(
    "files",
    [
        {"package.json": '{"dependencies": {"lib": "file:../lib"}, "files": ["../notes"]}'},
        {"app/Cargo.toml": '[dependencies]\nlib = { path = "../../lib/crates/a" }\n'},
        {"go.mod": "module a\nreplace x/lib => ../lib\n// replace x/old => ../old\n"},
        {"pyproject.toml": '[tool.uv.sources]\nlib = { path = "../lib", editable = true }\n'},
        {"tests/requirements.txt": "-e ../\n-e ../../lib[fast]\n-e ../../gone\n"},
        {"pom.xml": "<parent><relativePath>../lib/pom.xml</relativePath></parent>"},
    ],
)
def test_path_dependencies_on_siblings_become_readable(tmp_path, files):
    outside = {"lib/Cargo.toml": 'deep = { path = "../deep" }', "lib/crates/a/Cargo.toml": ""}
    write(tmp_path, outside | dict.fromkeys(["deep/Cargo.toml", "old/go.mod", "notes/a"], ""))

    policy = tomllib.loads(first_policy.policy(commands_for(tmp_path, files), "claude", "claude"))

    assert policy["sandbox"] == {"readable": ["../deep", "../lib"]}
