"""The variables that a worker or a check gets: an allow-list, and what the policy passes on."""

import json
import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from urllib.parse import unquote

from agentflowd.ports import Site

# They say where tools, mirrors and certificates are, and how text and time are shown.
_ALLOWED = re.compile(
    r"HOME|USER|LOGNAME|SHELL|LANG|LANGUAGE|LC_[A-Z]+|TZ|LOCALE_ARCHIVE|XDG_CONFIG_HOME"
    r"|(?i:(?:https?|all|no)_proxy|npm_config_(?:registry|cafile))"
    r"|(?:NIX_)?SSL_CERT_(?:FILE|DIR)|(?:REQUESTS|CURL)_CA_BUNDLE|NODE_EXTRA_CA_CERTS"
    r"|(?:GIT_SSL|CARGO_HTTP)_CAINFO|COREPACK_NPM_REGISTRY"
    r"|PIP_(?:(?:EXTRA_)?INDEX_URL|FIND_LINKS|CERT|TRUSTED_HOST|CONFIG_FILE)"
    r"|UV_(?:(?:EXTRA_)?INDEX_URL|(?:DEFAULT_)?INDEX|NATIVE_TLS|SYSTEM_CERTS|PYTHON_INSTALL_MIRROR)"
    r"|GO(?:ROOT|PROXY|PRIVATE|NOPROXY|SUMDB|NOSUMDB|FLAGS|TOOLCHAIN)"
    r"|(?:JAVA|RUSTUP|VOLTA|ANDROID)_HOME|RUSTUP_TOOLCHAIN|(?:PYENV|RBENV|DOTNET)_ROOT|NVM_DIR"
    r"|(?:ASDF|MISE)_DATA_DIR|SDKROOT|DEVELOPER_DIR|PKG_CONFIG_PATH|LD_LIBRARY_PATH"
)
_USER_IN_URL = re.compile(r"://(?:[^/@\s:]*:)?([^/@\s]+)@")
SHORTEST_SECRET = 8  # Redacting "1" or "true" would only garble the output.


def inherited(site: Site, names: Iterable[str]) -> dict[str, str]:
    allowed = {
        name: value
        for name in filter(_ALLOWED.fullmatch, os.environ)
        if not _USER_IN_URL.search(value := os.environ[name])
    }
    return allowed | _passed(names) | {"PATH": site.path}


def for_git(site: Site, tmp: Path) -> dict[str, str]:
    """So that reading commands work with the git directory read-only."""
    # Some tools fail on a ~/.netrc that they may not read.
    variables = {"NETRC": os.devnull, "GIT_TERMINAL_PROMPT": "0", "GIT_OPTIONAL_LOCKS": "0"}
    if os.path.isdir(f"{site.git_dir}/lfs"):  # Its filter writes even during `git status`.
        variables |= {
            "GIT_CONFIG_COUNT": "1",
            "GIT_CONFIG_KEY_0": "lfs.storage",
            "GIT_CONFIG_VALUE_0": f"{tmp}/lfs",
        }
    return variables


def passed_names(site: Site, *, hosted: bool, route: Iterable[str] = ()) -> tuple[str, ...]:
    sandbox = site.policy.sandbox
    return (*sandbox.env, *(sandbox.hosted_env if hosted else ()), *route)


def secrets(names: Iterable[str], added: Mapping[str, str]) -> dict[str, str]:
    """Each form in which a passed-on value may show in a line, longest first, with its name."""
    found: dict[str, str] = {}
    tokens = {name: value for name, value in added.items() if name.endswith(("TOKEN", "KEY"))}
    for name, value in (_passed(names) | tokens).items():
        passwords = _USER_IN_URL.findall(value)
        for part in (*value.splitlines(), *passwords, *map(unquote, passwords)):
            if len(part := part.strip()) >= SHORTEST_SECRET:
                escaped = (json.dumps(part, ensure_ascii=a)[1:-1] for a in (True, False))
                found |= dict.fromkeys((part, *escaped), name)
    return dict(sorted(found.items(), key=lambda entry: -len(entry[0])))


def _passed(names: Iterable[str]) -> dict[str, str]:
    return {name: os.environ[name] for name in names if name in os.environ}
