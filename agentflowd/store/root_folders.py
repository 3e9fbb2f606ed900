"""Which roots a home has. A root's identity can be read even when its journal cannot."""

import time
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property

from agentflowd import durable
from agentflowd.core.common import Value
from agentflowd.places import Home, root_key


class Identity(Value):
    id: str
    git_dir: str
    # Once the repository has moved. The folders keep their name, since workers may be in them.
    folder: str | None = None
    checkout: str | None = None

    @cached_property
    def key(self) -> str:
        return self.folder or root_key(self.git_dir, self.id)


def identities(home: Home) -> Iterator[Identity]:
    for path in sorted(home.roots.glob("*/root.json")):
        with suppress(ValueError):
            yield Identity.model_validate_json(path.read_bytes())


def enrol(home: Home, identity: Identity) -> None:
    content = identity.model_dump_json(exclude_none=True).encode()
    durable.make_folder(home.root_state(identity.key))
    durable.write(home.root_state(identity.key) / "root.json", content)


def retire(home: Home, identity: Identity) -> None:
    """The journal is kept, and the id is free again."""
    retired = home.state / "retired"
    durable.make_folder(retired)
    home.root_state(identity.key).rename(retired / f"{identity.key}-{time.time_ns()}")
    durable.sync_path(home.roots)
