"""Which files `setup` may install from. A check on an outdated install proves nothing."""

import re
from collections.abc import Iterable

from agentflowd.core import globs

# Common tools read these whether or not the policy's `shared` names them.
_MANIFESTS_AND_LOCKS = re.compile(
    r"(^|/)(pyproject\.toml|setup\.(py|cfg)|Pipfile|([^/]*requirements|constraints)[^/]*\.txt"
    r"|requirements/[^/]*\.txt|package(-lock)?\.json|npm-shrinkwrap\.json"
    r"|pnpm-(lock|workspace)\.yaml|Cargo\.toml|go\.(mod|sum|work)|Gemfile|composer\.json"
    r"|pom\.xml|(build|settings)\.gradle(\.kts)?|mix\.exs"
    r"|(uv|poetry|pdm|pixi|Pipfile|yarn|bun|deno|Cargo|Gemfile|composer|mix)\.lockb?)$"
)


def depends_on(shared: Iterable[str], path: str) -> bool:
    return globs.covers(shared, path) or bool(_MANIFESTS_AND_LOCKS.search(path))
