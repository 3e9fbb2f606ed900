"""Who holds a root's task graph: a plan file or Beads."""
