"""The machine around the daemon: service managers, notifications, sleep."""
