"""What a root is made of: its plan and policy, its state, and the events that change it.

- Only an event's `apply` changes the state. It decides nothing, and cannot fail.
- The names and fields of events are the journal's format.
- Facts come in from the adapters, and effects go out to them.
"""
