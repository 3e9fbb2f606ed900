"""Points every command that git can be configured to run at one script."""

from tests.support.repos import write

HOOKS = ("post-checkout", "post-merge", "post-index-change", "reference-transaction", "pre-commit")


def arm(repo, script):
    for key in (
        *("filter.Trap.clean", "filter.Trap.smudge", "filter.long.process", "merge.trap.driver"),
        *("diff.trap.textconv", "diff.trap.command", "diff.external", "core.fsmonitor"),
        "hook.trap.command",
    ):
        repo.git("config", key, str(script))
    repo.git("config", "filter.Trap.required", "true")
    repo.git("config", "merge.default", "trap")
    for name in HOOKS:
        repo.git("config", "--add", "hook.trap.event", name)
    write(repo.git_dir, {f"hooks/{name}": script for name in HOOKS})
