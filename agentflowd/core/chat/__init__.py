"""The owner's own chat: its subagents, its fresh starts, and what it has used.

- A subagent's work is proven like any other, and it cannot approve its own claim.
- What a fresh chat is told holds no prose.
- An allowance, an actual figure and an estimate never stand for each other.
"""
