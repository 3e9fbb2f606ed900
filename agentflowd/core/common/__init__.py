"""What every topic shares. Nothing here knows of a root.

- A value is frozen, and refuses unknown keys.
- A `Refusal` changed nothing, and names its cause.
- Text from a user or a worker is made plain before anyone sees it.
"""
