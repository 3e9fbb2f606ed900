"""The part of a job's log that says why it failed."""

import re
from collections.abc import AsyncIterator

_ERROR = "##[error]"
_NOISE = re.compile(
    r"^\ufeff?\d{4}-\d\d-\d\dT[\d:.]+Z |\x1b\[[0-9;?]*[A-Za-z]|[\x00-\x08\x0b-\x1f\x7f]", re.M
)


async def failing_end(chunks: AsyncIterator[str], size: int) -> str:
    """Up to `size` characters that end with the last error, since clean-up steps follow it."""
    room = 4 * size  # Timestamps and colours are most of a short line.
    window = at_error = ""
    async for chunk in chunks:
        window = window[-room:] + chunk
        # An error at the very start of the window would come without what led to it.
        found = window.rfind(_ERROR, max(len(window) - len(chunk) - size, 0))
        if found >= 0:
            line_end = window.find("\n", found)
            at_error = window[: line_end if line_end >= 0 else None][-room:]
    return _NOISE.sub("", at_error or window[-room:])[-size:].strip()
