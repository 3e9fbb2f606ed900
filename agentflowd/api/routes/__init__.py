"""Each module adds the routes of the file with its name in `agentflowctl/commands`."""
