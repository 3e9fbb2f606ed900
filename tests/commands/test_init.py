import json
import os
import pty
import subprocess
import sys
import tomllib
from pathlib import Path

import anyio
import jsonschema
import pytest

from agentflowctl.checkout import DATA
from agentflowd.core.plans import schemas
from agentflowd.workspace.git import Repository
from tests.support.generate import TEXTS
from tests.support.model_server import passing_result
from tests.support.repos import listing, write

SKILLS = ("agentflow", "code-review", "diagnosing-bugs", "wayfinder")
POLICY = ".agentflow/policy.toml"


def test_init_overwrites_nothing(project):
    mine = (project.repo.path / POLICY).read_text()

    found = json.loads(project.client("init", "--json").stdout)

    assert found["kept"] == [POLICY] and found["written"] == [".agentflow/example-plan.toml"]
    assert (project.repo.path / POLICY).read_text() == mine


def test_init_without_an_agent_says_what_is_missing(project, tmp_path):
    (project.repo.path / POLICY).unlink()
    write(tmp_path, {"bin/git": Path(subprocess.getoutput("command -v git"))})
    argv, env = [sys.executable, "-m", "agentflowctl", "init"], {"PATH": str(tmp_path / "bin")}

    output = subprocess.check_output(
        argv, cwd=project.repo.path, env=project.daemon.env | env, text=True
    )

    assert "none on PATH" in output and "Before anything can run:\n  Route coding needs" in output


def test_init_offers_a_login_on_a_terminal(own_project, tmp_path):
    project = own_project
    (project.repo.path / POLICY).unlink()
    write(tmp_path, {"bin/claude": '#!/bin/sh\necho "stand-in $*"\n'})
    (tmp_path / "bin/claude").chmod(0o755)
    project.daemon.env["PATH"] = f"{tmp_path}/bin:{project.daemon.env['PATH']}"
    keyboard, terminal = pty.openpty()
    os.write(keyboard, b"y\n")

    argv = [sys.executable, "-m", "agentflowctl", "init"]
    options = {"cwd": project.repo.path, "env": project.daemon.env, "text": True}
    output = subprocess.check_output(argv, stdin=terminal, **options)

    os.close(keyboard), os.close(terminal)
    assert "stand-in auth login" in output and "Before anything" not in output


def test_installed_skills_can_be_pinned_and_the_owners_are_kept(project):
    mine = "---\nname: wayfinder\ndescription: Mine\n---\nMy way\n"
    project.repo.commit({".agents/skills/wayfinder/SKILL.md": mine})
    before = listing(project.repo.path)

    assert project.ctl("install", "--dry-run").count("would write") == 7
    assert listing(project.repo.path) == before
    assert "kept yours   .agents/skills/wayfinder" in project.ctl("install")

    commit, git = project.repo.commit({}), Repository(project.repo.git_dir)
    for name in SKILLS:
        _, sent = anyio.run(git.skill, commit, name)
        assert [file.path.split("/")[0] for file in sent] == [".agents", ".claude"]
    assert project.repo.show(commit, ".agents/skills/wayfinder/SKILL.md") == mine.strip()
    assert "description: Mine" in project.repo.show(commit, ".claude/skills/wayfinder/SKILL.md")


def test_install_needs_no_adapter_where_claudes_folder_is_a_link(project):
    write(project.repo.path, {".claude/skills": Path("../.agents/skills")})

    assert ".claude" not in project.ctl("install")


def test_install_follows_no_link_out_of_the_repository(project):
    write(project.repo.path, {".agents": project.signals})

    assert "leads out of the repository" in project.ctl("install", status=1)
    assert not listing(project.signals)


def published(kind):
    return json.loads((DATA / "schemas" / f"{kind}.json").read_text())


@pytest.mark.parametrize("path", TEXTS, ids=lambda path: path.name)
def test_published_files_are_fresh(path):
    assert path.read_text() == TEXTS[path], "run: python -m tests.support.generate"


@pytest.mark.parametrize("kind", schemas.MODELS)
def test_published_schemas_are_valid(kind):
    jsonschema.Draft202012Validator.check_schema(published(kind))


def test_schemas_take_real_files_and_refuse_a_misspelt_key(project):
    plan = tomllib.loads((DATA / "example-plan.toml").read_text())
    policy = tomllib.loads((project.repo.path / POLICY).read_text())
    result = passing_result({"task": "a", "contractDigest": "d", "acceptanceIds": ["A1"]})

    jsonschema.validate(plan, json.loads(project.ctl("schema", "plan")))
    jsonschema.validate(policy | {"limits": {"timeout": "1h"}}, published("policy"))
    jsonschema.validate(result | {"question": None, "findings": ["Odd"]}, published("result"))
    with pytest.raises(jsonschema.ValidationError, match="tasks"):
        jsonschema.validate(plan | {"tasks": []}, published("plan"))
