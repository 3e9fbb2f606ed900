from tests.support.daemon import task
from tests.support.repos import Repo


def test_work_that_edits_a_submodule_goes_back_and_the_owner_hears_why(project, tmp_path):
    library = Repo.create(tmp_path / "lib", {"lib.c": "lib\n"})
    project.repo.git("submodule", "add", library.path, "lib")
    project.repo.commit({})
    project.policy(limits={"same_approach_failures": 1})

    status = project.run(task("a", "echo a > a.txt; echo mine > lib/lib.c"))

    [request] = status["requests"]
    assert "lib/lib.c inside a submodule" in request["message"]
    assert project.repo.git("ls-tree", "agentflow/goal", "a.txt") == ""


def test_so_does_work_that_deletes_inside_one(project, tmp_path):
    library = Repo.create(tmp_path / "lib", {"lib.c": "lib\n"})
    project.repo.git("submodule", "add", library.path, "lib")
    project.repo.commit({})
    project.policy(limits={"same_approach_failures": 1})

    status = project.run(task("a", "echo a > a.txt; rm lib/lib.c"))

    assert "lib/lib.c inside a submodule" in status["requests"][0]["message"]
