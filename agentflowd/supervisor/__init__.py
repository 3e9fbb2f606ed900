"""Each root's single writer, and the loops that carry out what the core finds due."""
