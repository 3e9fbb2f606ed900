"""The staging branch, and its way to the owner's branch.

- Waiting tasks are merged and checked together, and a batch that fails is bisected.
- Each task is one commit, with approved words only.
- Git tries a sync or a revert before any agent is asked.
- `land` takes only a tree that has passed its checks, and shows what an agent resolved.
"""
