"""Plans and policies before approval.

- One reading names every fault, each with its place.
- A file as people really type it reads like a clean one, or is refused with the cause.
- Before approval nothing runs outside the sandbox, and nothing gets the policy's openings.
"""
