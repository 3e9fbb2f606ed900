"""Git, worktrees and the files that a worker is sent."""
