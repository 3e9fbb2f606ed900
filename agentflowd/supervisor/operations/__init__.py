"""The owner's commands that must look at the world before the core can decide."""
