"""What real repositories have in them, through the real daemon and its sandbox."""

import subprocess
from pathlib import Path

import pytest

from tests.support.daemon import task
from tests.support.repos import Repo, write
from tests.support.tools import system_tool
from tests.workspace.traps import arm

BRANCH = "agentflow/goal"
SKILL = {
    ".agents/skills/fix/SKILL.md": "Follow [the steps](steps.md).",
    ".agents/skills/fix/steps.md": "Be careful.",
}


def test_ignored_files_reach_setup_workers_and_checks_but_no_commit(project):
    project.repo.commit({".gitignore": ".env\n"})
    write(project.repo.path, {".env": "TOKEN=hunter2\n"})
    project.policy(copy_ignored=[".env"], setup="test -f .env", verify="grep -q TOKEN .env")
    work = "grep -q TOKEN .env && echo edited > .env && : > .gitignore && touch a.txt"

    status = project.run(task("a", work, writes=["**"]))

    assert status["state"] == "GOAL_COMPLETE"
    assert ".env" not in project.repo.git("log", "--all", "--name-only", "--format=")
    assert "hunter2" not in project.repo.git("cat-file", "--batch-all-objects", "--batch")
    assert (project.repo.path / ".env").read_text() == "TOKEN=hunter2\n"


def test_setup_is_paid_once_and_no_leftover_reaches_a_check(project):
    project.repo.commit({".gitignore": "*.cache\n", **{f"{name}.txt": name for name in "abc"}})
    setup = f"mkdir deps; echo good > deps/lib; echo x >> {project.signals}/setups"
    verify = "test -f deps/lib && ! ls -R | grep cache && touch x.cache deps/x.cache"
    project.policy(setup=setup, verify=verify, max_checks=1)
    tasks = [
        task(name, f"test ! -e w.cache && echo w | tee w.cache {name}.txt", needs=needs)
        for name, needs in (("a", []), ("b", ["a"]), ("c", ["b"]))
    ]

    status = project.run(*tasks)

    assert (status["state"], status["budget"]["launches"]) == ("GOAL_COMPLETE", 3)
    assert project.signalled("setups").count("x") == 1
    assert "deps/lib" not in project.staged()


def adding_dependency(name, other, edit):
    return task(name, f"signal {name}; await {other}; echo {name} > {name}.txt; {edit}")


def test_a_conflict_in_a_lock_file_is_settled_without_an_agent(project):
    lock = "cat *.txt > deps.lock; cksum < deps.lock > deps.sum"
    project.repo.commit({"deps.lock": "", "deps.sum": ""})
    project.policy(shared=["deps.*"], regenerate=f"{lock}; touch stray")
    edit = "cat *.txt > deps.lock"

    status = project.run(adding_dependency("a", "b", edit), adding_dependency("b", "a", edit))

    assert (status["state"], status["budget"]["launches"]) == ("GOAL_COMPLETE", 2)
    assert project.staged("deps.lock") == "a\nb"
    assert project.staged("deps.sum").endswith(" 4")
    assert "stray" not in project.staged()
    assert project.repo.git("rev-list", "--count", f"main..{BRANCH}") == "2"


@pytest.mark.parametrize("regenerate", ["false", "cp manifest deps.lock"])
@pytest.mark.sample("false")
def test_a_conflict_that_regenerating_does_not_settle_goes_to_the_writer(project, regenerate):
    project.repo.commit({"manifest": "", "deps.lock": ""})
    project.policy(shared=["manifest", "deps.lock"], regenerate=regenerate)
    edit = "cat *.txt | tee manifest > deps.lock"

    status = project.run(adding_dependency("a", "b", edit), adding_dependency("b", "a", edit))

    assert project.staged("manifest") == "a\nb"
    assert (status["state"], status["budget"]["launches"]) == ("GOAL_COMPLETE", 3)


@pytest.mark.thorough
def test_a_signed_linked_worktree_with_accents_lfs_and_a_submodule_lands(project, tmp_path):
    system_tool("git-lfs")
    repo, key = project.repo, tmp_path / "key"
    repo.git("lfs", "install", "--local")
    repo.git("lfs", "track", "*.bin")
    repo.commit({"old.bin": "old\n"})
    repo.git("worktree", "add", "-b", "topic", tmp_path / "mon projet é")
    repo = project.repo = Repo(tmp_path / "mon projet é")
    repo.git("submodule", "add", Repo.create(tmp_path / "lib", {"lib.c": "lib\n"}).path, "lib")
    repo.commit({})
    subprocess.run([system_tool("ssh-keygen"), "-qt", "ed25519", "-N", "", "-f", key], check=True)
    for setting in ("gpg.format=ssh", f"user.signingKey={key}", "commit.gpgSign=true"):
        repo.git("config", *setting.split("="))
    project.policy()
    work = "cat old.bin lib/lib.c > 'né w.bin' && echo more >> old.bin && git status && git diff"

    status = project.run(task("a", work, writes=["*.bin"], check="grep -q lib 'né w.bin'"))
    assert status["state"] == "GOAL_COMPLETE", status["requests"]
    project.ctl("land")

    assert (repo.path / "né w.bin").read_text() == "old\nlib\n"
    assert repo.show("topic", "né w.bin").startswith("version https://git-lfs")
    assert repo.git("status", "--porcelain") == ""
    write(tmp_path, {"signers": f"* {Path(f'{key}.pub').read_text()}"})
    repo.git("-c", f"gpg.ssh.allowedSignersFile={tmp_path}/signers", "verify-commit", "topic")


def test_approval_names_everything_that_cannot_work(project):
    project.repo.commit({".gitattributes": "README.md filter=crypt\n"})
    for setting in ("filter.crypt.smudge=decrypt", "commit.gpgSign=true", "gpg.program=false"):
        project.repo.git("config", *setting.split("="))

    output = project.ctl("approve", project.plan(task("a")), "--yes", status=1)

    assert "filter 'crypt'" in output and "cannot sign" in output
    assert project.repo.git("branch", "--list", "agentflow/*") == ""


def test_no_hook_or_filter_runs_between_approval_and_land(project, tripwire):
    script, mark = tripwire
    arm(project.repo, script)
    work = (
        "echo '* filter=Trap diff=trap merge=trap' > .gitattributes; git init -q nested; "
        f"git -C nested config core.fsmonitor {script}; touch a.txt nested/file"
    )

    output = project.ctl("run", project.plan(task("a", work, writes=["**"])), "--yes")
    project.ctl("diff", "a")
    project.ctl("land")

    assert not mark.exists()
    assert (project.repo.path / "nested/file").exists()
    assert "Git hooks are not run" in output


def test_a_skill_file_that_changed_since_approval_stops_the_launch(project):
    project.repo.commit(SKILL)
    tasks = (
        task("a", "touch a.txt; echo Hurry. > .agents/skills/fix/steps.md", writes=["**"]),
        task("b", 'signal handoff < "$HANDOFF"; touch b.txt', needs=["a"], skills=["fix"]),
    )

    [request] = project.run(*tasks)["requests"]

    assert "The skill fix has changed since approval" in request["message"]
    assert not (project.signals / "handoff").exists()

    project.ctl("run", project.plan(*tasks), "--yes")

    assert ".agents/skills/fix/SKILL.md" in project.signalled("handoff")


def test_a_skill_with_a_missing_reference_is_refused_at_approval(project):
    project.repo.commit({**SKILL, ".agents/skills/fix/steps.md": "[Next](gone.md)"})

    refusal = project.approve(task("a", skills=["fix"]), refused="preflight")

    assert "steps.md refers to gone.md" in refusal["message"]
