"""When work is believed.

- Only the daemon's own run of a check, on the exact commit, passes a row that has a check.
- A check that fails twice has failed. One that fails and then passes twice is flaky.
- A row is proven only if its check fails without the work.
- Work stays within its `writes`. Work that could have changed its own judge is reviewed.
- A root is complete only when the audit finds nothing open and no row without evidence.
"""
