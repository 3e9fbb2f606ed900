"""From a worker's last line to its dependant's first: checked, landed and launched in between."""

import shutil
import subprocess

from tests.benchmarks import peers
from tests.benchmarks.figures import Against, Figure, interleaved
from tests.benchmarks.rig import chain, names


def handoff(bench):
    with bench.daemon() as daemon, peers.pueue(bench, daemon) as pueue:
        project, ids = daemon.project(_files(20)), names(bench.size(12, 2))

        def through_pueue():
            peers.pueue_chain(pueue, project, ids)
            return project.hand_offs(ids)

        found = interleaved(
            bench.size(4),
            ours=lambda: _ours(project, ids),
            bare=_bare_steps(project, ids),
            guarded=_bare_steps(project, ids, guarded=True) if shutil.which("bwrap") else None,
            pueue=pueue and through_pueue,
        )
    yield Figure(
        "Hand-off",
        found["ours"],
        "ms",
        Against("bare git and spawn steps", found["bare"], most=3),
        Against("those steps in bubblewrap, with git's fsync", found["guarded"]),
        Against("Pueue, with no git and no check", found["pueue"], most=0.5),
    )


def handoff_large(bench):
    count = bench.size(20_000, 200)
    with bench.daemon() as daemon:
        project, ids = daemon.project(_files(count)), names(bench.size(16, 2))
        found = interleaved(
            bench.size(2), ours=lambda: _ours(project, ids), bare=_bare_steps(project, ids)
        )
    bare = Against("bare steps on reused worktrees", found["bare"], most=2.5)
    yield Figure(f"Hand-off, {count:,} files", found["ours"], "ms", bare)


def _files(count):
    return {f"src/{number // 100}/{number}.py": f"value = {number}\n" for number in range(count)}


def _ours(project, ids):
    project.complete(*chain(ids))
    project.retire()
    return project.hand_offs(ids)


def _bare_steps(project, ids, guarded=False):
    """The least that does the job: no journal, no merge, and no sandbox or fsync unless guarded."""
    writer, checker = (project.daemon.scratch() for _ in range(2))
    env, sandbox = project.daemon.env, []
    if guarded:
        env = env | {"GIT_CONFIG_PARAMETERS": "'core.fsync=objects,reference'"}
        sandbox = ["bwrap", "--unshare-pid", "--ro-bind", "/", "/", "--dev", "/dev"]
        sandbox += ["--proc", "/proc", "--bind", project.daemon.folder, project.daemon.folder]
    for tree in (writer, checker):
        project.repo.git("worktree", "add", "-q", "--detach", str(tree))

    def run(tree, *argv):
        return subprocess.check_output(argv, cwd=tree, env=env, text=True).strip()

    def reset(tree, commit):
        run(tree, "git", "checkout", "-q", "--force", "--detach", commit)
        run(tree, "git", "clean", "-qffdx")

    def measure():
        tip = project.repo.git("rev-parse", "main")
        for name in ids:
            reset(writer, tip)
            run(writer, *sandbox, *project.worker, name)
            run(writer, "git", "add", "-A")
            author = ("-c", "user.name=Floor", "-c", "user.email=floor@example.com")
            tree = run(writer, "git", "write-tree")
            commit = run(writer, "git", *author, "commit-tree", "-p", tip, "-m", name, tree)
            run(writer, "git", "diff-tree", "-r", "--name-only", tip, commit)
            reset(checker, commit)
            run(checker, *sandbox, "sh", "-c", f"test -f {name}.txt")
            run(writer, "git", "update-ref", "refs/heads/floor", tip := commit)
        return project.hand_offs(ids)

    return measure
