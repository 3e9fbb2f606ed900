"""What a run may reach over the network. The wrapper's proxy enforces it."""
