"""What people read: each view is a model, and that model as text."""
