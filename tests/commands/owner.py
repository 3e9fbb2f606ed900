"""What an owner sees of their repository, and does to it."""

from pathlib import Path

BRANCH = "agentflow/goal"


def subjects(project, ref="main"):
    """Oldest first, without the first commit. A merge would show its other side too."""
    return project.repo.git("log", "--reverse", "--format=%s", ref).split("\n")[1:]


def head(project, ref="main"):
    return project.repo.git("rev-parse", ref)


def ever_had(project, path, ref="main"):
    return bool(project.repo.git("log", "--full-history", "--format=%H", ref, "--", path))


def everything(project):
    """All that a refusal must leave as it is."""
    changes = [event for event in project.events() if event["type"] not in ("notified", "recorded")]
    return project.repo.git("for-each-ref"), project.repo.git("status", "--porcelain"), changes


def touch_up(project, files, message="Touch up"):
    project.repo.git("switch", "-q", BRANCH)
    commit = project.repo.commit(files, message)
    project.repo.git("switch", "-q", "-")
    return commit


def worktree_records(project):
    return list(Path(project.repo.git_dir).glob("worktrees/*"))
