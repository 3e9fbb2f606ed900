"""A symbolic link must mean the same in every clone, so it stays inside the repository."""

from collections.abc import Mapping

_MOST_HOPS = 40  # A chain that is any longer leads nowhere.


def newly_leaving(before: Mapping[str, str], after: Mapping[str, str]) -> dict[str, str]:
    """Each mapping has all the links of a tree, with their targets."""
    old = {path: target for path, target in before.items() if _leaves(before, path)}
    moved = {target for path, target in old.items() if path not in after and target[0] == "/"}
    return {
        path: target
        for path, target in after.items()
        if old.get(path) != target and target not in moved and _leaves(after, path)
    }


def _leaves(links: Mapping[str, str], path: str) -> bool:
    """Follows it as the system would: `..` after a link starts from that link's target."""
    place: list[str] = []
    ahead, hops = path.split("/")[::-1], 0
    while ahead and hops <= _MOST_HOPS:
        name = ahead.pop()
        if name.lower() == ".git" or (name == ".." and not place):
            return True
        if name == "..":
            place.pop()
        elif (target := links.get("/".join((*place, name)))) is not None:
            if target.startswith("/"):
                return True
            ahead += target.split("/")[::-1]
            hops += 1
        elif name not in ("", "."):
            place.append(name)
    return False
