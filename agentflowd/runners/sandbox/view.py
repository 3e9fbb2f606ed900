"""The machine as a root's runs see it: the system, the toolchains, and what the policy opens."""

import os
from collections.abc import Iterable

from agentflowd.places import Home, user_config
from agentflowd.ports import Site
from agentflowd.runners.sandbox import system, toolchains
from agentflowd.runners.sandbox.access import Access, resolve, within
from agentflowd.runners.sandbox.openings import is_ours, is_sealed, openings

_VERSION_FILES = (".tool-versions", ".python-version", ".node-version", ".nvmrc", ".ruby-version")


def owner_home() -> str:
    return os.path.realpath(os.path.expanduser("~"))


def holds_the_home(home: Home, site: Site) -> bool:
    """As a repository of dotfiles does. Its files cannot be told from those of the toolchains."""
    return any(within(folder, site.checkout) for folder in (owner_home(), str(home.path)))


def for_site(
    home: Home, site: Site, folders: Iterable[str], programs: Iterable[str], files: Iterable[str]
) -> Access:
    """Before a run's own folders are added. It has nothing of the checkout.

    `folders` count as part of PATH. `programs` are shown with their installations, and `files`
    as they are.
    """
    access, owner = system.access(), owner_home()
    hidden = [owner, site.checkout, str(user_config())]
    if (neighbours := os.path.dirname(site.checkout)) not in ("/usr", "/etc"):
        hidden.append(neighbours)
    access.grant("hide", *(path for path in hidden if path != "/" and os.path.exists(path)))
    resolve(os.path.expanduser("~"), access.links)

    opened = [each for each in openings(site) if not is_sealed(home, site, each.level, each.path)]
    folders = [*site.path.split(os.pathsep), *folders]
    # A program in a folder that runs can write must not lead to anything more.
    writable = [each.path for each in opened if each.level == "write"]
    folders += [
        f"{each.written}/bin"
        for each in opened
        if not any(within(each.path, folder) for folder in writable)
    ]
    scripts = "\n".join(map(str, (site.policy.setup, site.policy.verify)))
    named = {*programs, *toolchains.named_in(scripts, owner)}
    given = Access()
    pins = (f"{folder}/{name}" for folder in {owner, neighbours} for name in _VERSION_FILES)
    given.grant("read", *filter(os.path.exists, (*files, *pins)))
    checkout = "\0" if holds_the_home(home, site) else site.checkout
    for found in (
        *toolchains.on_path(dict.fromkeys(filter(os.path.isabs, folders)), owner),
        *(toolchains.of_program(path, owner) for path in named),
        given,
    ):
        access.links |= found.links
        for path, level in found.levels.items():
            is_too_wide = within(site.checkout, path) or within(owner, path)
            if not (is_too_wide or within(path, checkout) or is_ours(home, path)):
                access.levels[path] = level

    outside = [o for o in opened if not within(o.path, checkout) and os.path.exists(o.path)]
    for each in outside:  # A folder is opened whole, whatever was said of its parts.
        for path in [path for path in access.levels if within(path, each.path) and path != "/"]:
            is_narrower = each.level == "write" and access.levels[path] == "read"
            if is_narrower or path == neighbours != owner:
                del access.levels[path]
    for each in outside:
        access.grant(each.level, each.written)
    extra = os.environ.get("AGENTFLOW_HIDDEN", "").split(os.pathsep)
    access.grant("hide", *(path for path in extra if os.path.isabs(path) and os.path.exists(path)))
    access.grant("hide", home.state, home.run, home.work)
    return access
