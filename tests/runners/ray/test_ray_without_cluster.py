import os

import pytest

from agentflowd.core.common import Refusal
from agentflowd.runners.ray import bundles, uncommitted
from agentflowd.runners.ray.cluster import ray_settings
from agentflowd.runners.ray.mirror import Mirror
from agentflowd.workspace.command import GitCommand
from tests.support.daemon import task
from tests.support.repos import Repo, write


def git_of(repo):
    return GitCommand.for_objects(str(repo.path / ".git"))


def head(repo):
    return repo.git("rev-parse", "HEAD")


def send(repo, mirror, folder):
    """Gives the bundle's size."""
    git = git_of(repo)
    with bundles.create(git, [head(repo)], bundles.known(git, mirror.tips()), folder) as bundle:
        content = bundle.read()
        mirror.cut(bundles.shallow(git))
        (folder / "sent.bundle").write_bytes(content)
        mirror.git("bundle", "verify", str(folder / "sent.bundle"))
        mirror.receive(bundle, [head(repo)])
    mirror.git("fsck")
    return len(content)


@pytest.mark.parametrize("kind", ["sha1", "sha256"])
def test_a_node_is_sent_only_what_it_lacks_also_after_a_restart(tmp_path, kind):
    content = {f"file{number}": os.urandom(1000) for number in range(120)}
    repo = Repo.create(tmp_path / "repo", content, f"--object-format={kind}")
    first = send(repo, Mirror(tmp_path / "mirror", kind), tmp_path)
    mirror = Mirror(tmp_path / "mirror", kind)
    assert mirror.lacking([head(repo)]) == []
    repo.commit({"new": "text"})

    second = send(repo, mirror, tmp_path)

    assert second < 1000 < 120_000 < first
    assert mirror.git("show", f"{head(repo)}:new").line == "text"


def test_a_shallow_clone_has_a_readable_history_on_a_node(tmp_path):
    origin = Repo.create(tmp_path / "origin", {"a": "1"})
    origin.commit({"a": "2"})
    origin.git("clone", "-q", "--depth=1", origin.path.as_uri(), str(tmp_path / "clone"))
    mirror = Mirror(tmp_path / "mirror", "sha1")

    send(Repo(tmp_path / "clone"), mirror, tmp_path)

    assert mirror.git("rev-list", "--count", head(origin)).line == "1"


def test_what_bundles_cannot_carry_is_a_blocker(tmp_path):
    repo = Repo.create(tmp_path / "repo", {".gitattributes": "# *.bin filter=lfs\n"})
    assert list(uncommitted.blockers(git_of(repo), head(repo))) == []
    inner = Repo.create(tmp_path / "inner", {"a": "1"})
    repo.git("-c", "protocol.file.allow=always", "submodule", "add", "-q", str(inner.path), "lib")
    repo.commit({"art/.gitattributes": "*.bin filter=lfs -text\n"})

    lfs, submodule = uncommitted.blockers(git_of(repo), head(repo))

    assert "Git LFS" in lfs and "submodule lib" in submodule


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (None, "No cluster is named"),
        ('address = "auto"', "HOST:PORT"),
        ('address = "ray://head:10001"', "HOST:PORT"),
        ('address = "head:6379"\nworker = {CPU = 0}', "worker.CPU"),
        ('address = "head:6379"\nworkers = {CPU = 1}', "workers"),
        ("address = ", "line 1|end of document"),
    ],
)
def test_faulty_settings_are_refused_with_their_place(tmp_path, monkeypatch, text, said):
    monkeypatch.setenv("HOME", str(tmp_path))
    write(tmp_path, {".config/agentflow/ray.toml": text} if text else {})

    with pytest.raises(Refusal, match=f"ray.toml: .*({said})"):
        ray_settings()


def test_without_the_extra_approval_names_it_and_local_work_runs(own_project, tmp_path):
    write(tmp_path, {"site/sitecustomize.py": "import sys; sys.modules['ray'] = None"})
    own_project.daemon.env["PYTHONPATH"] = str(tmp_path / "site")

    said = own_project.ctl("approve", own_project.plan(task("a", runner="ray")), "--yes", status=1)

    assert "agentflowd[ray]" in said
    assert own_project.run(task("a"))["state"] == "GOAL_COMPLETE"
