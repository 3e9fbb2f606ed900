"""Finds a project's setup and test commands and its lock files, from its committed files."""

import re

from agentflowctl.checkout import OwnersCheckout
from agentflowctl.ecosystems.commands import Commands
from agentflowctl.ecosystems.python import python
from agentflowctl.ecosystems.siblings import siblings

# By lock file: the tool, the install that keeps to the lock, and what rewrites the lock.
_NODE = {
    "pnpm-lock.yaml": ("pnpm", "install --frozen-lockfile", "install --lockfile-only"),
    "yarn.lock": ("yarn", "install --frozen-lockfile", "install"),
    "npm-shrinkwrap.json": ("npm", "ci --no-audit", "install --package-lock-only"),
    "package-lock.json": ("npm", "ci --no-audit", "install --package-lock-only"),
}
_YARN_2 = ("yarn", "install --immutable", "install --mode=update-lockfile")
_WITHOUT_LOCK = {
    "npm": "install --no-package-lock --no-audit",
    "pnpm": "install",
    "yarn": "install",
}


def detect(checkout: OwnersCheckout) -> Commands:
    """A project in several languages gets the commands of each."""
    finders = (python, _node, _cargo, _go, _maven)
    found = [commands for find in finders if (commands := find(checkout))]
    if not any(each.verify for each in found) and (make := _make(checkout)):
        found.append(make)
    regenerate = " && ".join(each.regenerate for each in found if each.regenerate)
    all_locks = all(each.regenerate for each in found if each.shared)
    return Commands(
        tool=", ".join(each.tool for each in found),
        setup=" && ".join(each.setup for each in found if each.setup),
        verify=" && ".join(each.verify for each in found if each.verify),
        shared=tuple(path for each in found for path in each.shared),
        regenerate=regenerate if all_locks else "",
        readable=siblings(checkout),
    )


def _node(checkout: OwnersCheckout) -> Commands | None:
    if "package.json" not in checkout.tracked:
        return None
    package = checkout.json("package.json")
    declared = str(package.get("packageManager", "")).partition("@")[0]
    locks = [name for name in _NODE if name in checkout.tracked]
    lock = next((name for name in locks if _NODE[name][0] == declared), locks[0] if locks else None)
    if lock:
        tool, install, relock = _YARN_2 if "\n__metadata:" in checkout.text(lock) else _NODE[lock]
    else:
        tool = declared if declared in _WITHOUT_LOCK else "npm"
        install, relock = _WITHOUT_LOCK[tool], ""
    script = str((package.get("scripts") or {}).get("test", ""))
    has_tests = bool(script) and "no test specified" not in script
    return Commands(
        tool,
        setup=f"{tool} {install}",
        # Without CI, some runners watch for ever.
        verify=f"CI=true {tool} test" if has_tests else "",
        shared=(lock or "package.json",),
        regenerate=f"{tool} {relock}" if relock else "",
    )


def _cargo(checkout: OwnersCheckout) -> Commands | None:
    if "Cargo.toml" not in checkout.tracked:
        return None
    is_workspace = "workspace" in checkout.toml("Cargo.toml")
    verify = "cargo test --workspace" if is_workspace else "cargo test"
    if "Cargo.lock" not in checkout.tracked:
        return Commands("cargo", "cargo fetch", verify)
    return Commands("cargo", "cargo fetch", verify, ("Cargo.lock",), "cargo update --workspace")


def _go(checkout: OwnersCheckout) -> Commands | None:
    if "go.mod" not in checkout.tracked:
        return None
    return Commands("go", "go mod download", "go test ./...", ("go.sum",), "go mod tidy")


def _maven(checkout: OwnersCheckout) -> Commands | None:
    if "pom.xml" not in checkout.tracked:
        return None
    maven = "./mvnw -B -q" if "mvnw" in checkout.tracked else "mvn -B -q"
    return Commands("maven", f"{maven} dependency:go-offline", f"{maven} test")


def _make(checkout: OwnersCheckout) -> Commands | None:
    rules = "\n".join(map(checkout.text, ("GNUmakefile", "makefile", "Makefile")))
    for target in ("test", "check"):
        if re.search(rf"^(?:[\w./-]+ +)*{target}(?: +[\w./-]+)* *:(?!:?=)", rules, re.MULTILINE):
            return Commands("make", verify=f"make {target}")
    return None
