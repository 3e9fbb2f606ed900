"""From a ready task to a worker's result.

- Work under way goes first, and two tasks whose `writes` overlap never run together.
- Each launch is counted against the approved cap, and authorised by one snapshot.
- A result is valid only for the contract that it answers, and only once.
- A provider's troubles cost no launch.
"""
