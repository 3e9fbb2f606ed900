"""What the owner's commands do.

- Approval pins the plan and the policy. A change is appended as a revision, and leaves the cap.
- A command that is refused has changed nothing, and each that a request offers would be accepted.
- Landed work leaves only by a revert.
"""
