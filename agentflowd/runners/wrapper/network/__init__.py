"""A run's only way out. It is part of the wrapper, so it outlives the daemon as the run does."""
