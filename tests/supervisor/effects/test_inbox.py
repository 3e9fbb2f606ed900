"""What the writer and the owner hear of work that cannot land as it is."""

import shutil

from tests.support.daemon import eventually, task

HANDOFF = 'signal handoff-$ATTEMPT < "$HANDOFF"; '


def test_an_ignored_file_lands_if_named_and_else_stays_in_sight(project):
    project.repo.commit({".gitignore": "lib/\n"})
    work = "mkdir lib; echo a > a.txt; echo 1 > lib/named.py; echo 2 > lib/other.py"

    status = project.run(task("a", work, writes=["a.txt", "lib/named.py", "lib/*.py"]))

    assert status["state"] == "GOAL_COMPLETE"
    assert project.staged() == [".gitignore", "README.md", "a.txt", "lib/named.py"]
    assert project.repo.show("refs/agentflow/goal/a/L1", "lib/other.py") == "2"
    said = "git ignores them: lib/other.py. They are on refs/agentflow/goal/a/L1."
    assert said in project.ctl("status")
    assert said in project.ctl("why", "a")
    assert "lib/other.py" in project.ctl("report")


def test_a_failed_check_names_ignored_files_and_the_owner_can_let_one_in(project):
    project.repo.commit({".gitignore": "bin/\n"})
    project.policy(limits={"launch_multiplier": 3})
    work = HANDOFF + "mkdir -p bin; echo a > a.txt; echo : > bin/tool; chmod +x bin/tool"

    status = project.run(task("a", work, check="test -f a.txt && bin/tool"))

    [request] = status["requests"]
    assert request["reason"] == "same-approach-limit"
    assert "no check saw them: bin/tool." in request["message"]
    assert project.signalled("handoff-2").count("git show refs/agentflow/goal/a/L1:PATH") == 1
    project.post("retry", task="a", allow=["bin/tool"])
    assert project.wait()["state"] == "GOAL_COMPLETE"
    assert "bin/tool" in project.staged()


def test_work_that_is_all_ignored_is_not_just_called_empty(project):
    project.repo.commit({".gitignore": "lib/\n"})
    project.policy(limits={"same_approach_failures": 1})

    status = project.run(task("a", "mkdir lib; echo 1 > lib/a.py", writes=["lib"]))

    assert "no check saw them: lib/a.py." in status["requests"][0]["message"]


def test_a_link_out_of_the_repository_goes_back_to_its_writer(project):
    outside = project.repo.path / "README.md"
    work = f'[ $ATTEMPT = 1 ] && to="{outside}" || to=README.md; ln -sf "$to" a.txt'

    status = project.run(task("a", HANDOFF + work))

    assert (status["state"], project.staged("a.txt")) == ("GOAL_COMPLETE", "README.md")
    assert f"a.txt -> {outside}. Make each relative" in project.signalled("handoff-2")


def test_work_that_the_journal_does_not_know_is_rescued_shown_and_cleaned(own_project, tmp_path):
    project, ref = own_project, "refs/agentflow/goal/uncollected/L1"
    project.approve(task("a", "echo precious > a.txt; signal written; await never"))
    [journal] = project.daemon.home.glob("state/roots/*/journal")
    eventually(lambda: project.repo.git("branch", "--list", "agentflow/goal"))
    shutil.copytree(journal, tmp_path / "older")
    project.post("start")
    project.signalled("written")
    project.daemon.kill()
    shutil.rmtree(journal)
    shutil.copytree(tmp_path / "older", journal)
    project.daemon.start()
    project.post("takeover")
    project.ctl("handoff", "preflight", "a", status=None)

    assert eventually(lambda: project.status()["rescued"], 20) == [ref]
    assert ref in project.ctl("status")
    assert project.repo.show(ref, "a.txt") == "precious"
    project.post("cancel")
    project.ctl("clean", "--yes")
    assert project.repo.git("for-each-ref", "refs/agentflow") == ""
