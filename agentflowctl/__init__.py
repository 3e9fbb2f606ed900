"""The command-line client of agentflowd."""

__version__ = "0.1.0"
