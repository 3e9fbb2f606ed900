"""Has Ray place launches and checks on nodes, where a `LocalRunner` runs them.

daemon: runner ─▶ cluster ══pipe══▶ driver ══Ray══▶ gate ─▶ node ─▶ LocalRunner

Only `driver` imports Ray, and it is a process of its own.
"""
