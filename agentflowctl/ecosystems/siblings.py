"""Finds the folders outside the checkout that a project's manifests depend on by path."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from agentflowctl.checkout import OwnersCheckout

_MANIFEST = re.compile(
    r"package\.json|pnpm-workspace\.yaml|Cargo\.toml|go\.(mod|work)|pyproject\.toml|setup\.py"
    r"|Pipfile|.*requirements.*\.(txt|in)|pom\.xml|settings\.gradle(\.kts)?"
)
_ARCHIVES = (".whl", ".tgz", ".gz", ".jar")
_UPWARDS = re.compile(r"""["'](?:\w+:)?(\.\./[^"'\n]+)["']|(?<![\w./"'])(\.\./[^\s"'<\[;#]+)""")
_COMMENT = re.compile(r"^\s*(#|//).*|<!--(?s:.*?)-->", re.MULTILINE)


def siblings(checkout: OwnersCheckout) -> tuple[str, ...]:
    """Relative to the checkout, with those that they depend on in turn."""
    top = checkout.top.resolve()
    found: set[Path] = set()
    pending = [top / name for name in checkout.tracked if _is_manifest(name)]
    while pending:
        for place in _named_by(pending.pop()):
            is_outside = not (place.is_relative_to(top) or top.is_relative_to(place))
            if is_outside and place not in found:
                for folder in {place, *_workspaces(place, top)} - found:
                    found.add(folder)
                    pending += _manifests(folder)
    outermost = (place for place in found if found.isdisjoint(place.parents))
    return tuple(sorted(os.path.relpath(place, top) for place in outermost))


def _named_by(manifest: Path) -> Iterator[Path]:
    """Only packages: a script may name any folder, and that is no reason to open it."""
    text = manifest.read_text("utf-8", "replace") if manifest.is_file() else ""
    for quoted, bare in _UPWARDS.findall(_COMMENT.sub("", text)):
        place = Path(os.path.normpath(manifest.parent / (quoted or bare)))
        place = place.parent if place.name == "pom.xml" else place
        if _manifests(place) or (place.suffix in _ARCHIVES and os.path.isfile(place)):
            yield place


def _workspaces(member: Path, top: Path) -> list[Path]:
    """Cargo reads the manifest of the workspace that a crate belongs to."""
    above = (folder for folder in member.parents if not top.is_relative_to(folder))
    return [folder for folder in above if (folder / "Cargo.toml").is_file()]


def _manifests(folder: Path) -> list[Path]:
    try:
        return [path for path in folder.iterdir() if _is_manifest(path.name)]
    except (OSError, ValueError):
        return []


def _is_manifest(path: str) -> bool:
    return bool(_MANIFEST.fullmatch(path.rpartition("/")[2]))
