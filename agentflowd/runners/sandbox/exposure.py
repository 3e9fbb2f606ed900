"""Credentials that no sandbox can hide: git does not work unless it can read its configuration."""

import os
import re
from collections.abc import Iterator

from agentflowd.core.results import SECRET
from agentflowd.ports import Site
from agentflowd.runners.sandbox.access import openings
from agentflowd.workspace.command import Git, fields

_CREDENTIAL = re.compile(
    r"https?://[^/@\s:]*:[^/@\s]+@|\.extraheader\nauthorization:", re.IGNORECASE
)


def faults(site: Site) -> Iterator[str]:
    """One for each file that holds one, unless the policy opens that very file. It blocks."""
    if site.policy.sandbox.mode == "off":
        return
    output = Git.for_objects(site.git_dir)("config", "--list", "--show-origin", "-z").stdout
    listed = list(map(os.fsdecode, fields(output)))
    holders = {
        os.path.realpath(origin.removeprefix("file:"))
        for origin, entry in zip(listed[::2], listed[1::2], strict=True)
        if origin.startswith("file:") and (_CREDENTIAL.search(entry) or SECRET.search(entry))
    }
    for path in sorted(holders - {path for _, _, path in openings(site)}):
        yield (
            f"{path} holds a password or a token, which workers could read and push with: move it "
            "to a git credential helper, or name that file in `sandbox.readable`."
        )
