"""The agent CLIs: a command line in, typed observations out."""
