"""Beads as the work graph, through its `bd` program."""
