"""The variables that a worker or a check gets: an allow-list, and what the policy passes on."""

import json
import os
import re
from collections.abc import Iterable, Mapping
from urllib.parse import unquote

from agentflowd.core.model import Policy
from agentflowd.ports import Site
from agentflowd.providers import AGENTS
from agentflowd.runners.settings import MIRROR_VARIABLE, without_credentials

# They say where tools, mirrors and certificates are, and how text and time are shown.
_ALLOWED = re.compile(
    r"HOME|USER|LOGNAME|SHELL|LANG|LANGUAGE|LC_[A-Z]+|TZ|LOCALE_ARCHIVE"
    rf"|(?i:(?:https?|all|no)_proxy|npm_config_cafile)|{MIRROR_VARIABLE.pattern}"
    r"|(?:NIX_)?SSL_CERT_(?:FILE|DIR)|(?:REQUESTS|CURL)_CA_BUNDLE|NODE_EXTRA_CA_CERTS"
    r"|(?:GIT_SSL|CARGO_HTTP)_CAINFO|PIP_(?:CERT|TRUSTED_HOST|CONFIG_FILE)"
    r"|UV_(?:NATIVE_TLS|SYSTEM_CERTS)|GO(?:ROOT|PRIVATE|NOPROXY|NOSUMDB|FLAGS|TOOLCHAIN)"
    r"|(?:JAVA|RUSTUP|VOLTA|ANDROID)_HOME|RUSTUP_TOOLCHAIN|(?:PYENV|RBENV|DOTNET)_ROOT|NVM_DIR"
    r"|(?:ASDF|MISE)_DATA_DIR|SDKROOT|DEVELOPER_DIR|PKG_CONFIG_PATH|LD_LIBRARY_PATH"
    r"|(?:(?:PY|RB|NOD|GO|J)ENV|(?:ASDF|MISE)_[A-Z]+)_VERSION|UV_PYTHON|ASDF_DIR|(?:MAVEN|M2)_HOME"
    r"|VIRTUAL_ENV|CONDA_(?:PREFIX|DEFAULT_ENV)|RUSTUP_AUTO_INSTALL|PIP_DEFAULT_TIMEOUT|UV_HTTP_TIMEOUT"
)
# These name files and folders that are needed whole. A toolchain is found by its programs.
_NAMES_FILES = re.compile(
    r".*(?:CERT(?:S|_FILE|_DIR)?|CA_BUNDLE|CAINFO|(?i:cafile)|FIND_LINKS|_PATH)"
    r"|LOCALE_ARCHIVE|ANDROID_HOME|SDKROOT|DEVELOPER_DIR"
)
_NAMES_TOOLCHAIN = re.compile(r"(?:JAVA|MAVEN|M2)_HOME|GOROOT|VIRTUAL_ENV|CONDA_PREFIX|.*ENV_ROOT")
_USER_IN_URL = re.compile(r"://(?:[^/@\s:]*:)?([^/@\s]+)@")
SHORTEST_SECRET = 8  # Redacting "1" or "true" would only garble the output.


def inherited(site: Site, names: Iterable[str]) -> dict[str, str]:
    return _allowed() | _passed(names) | {"PATH": site.path}


def places() -> tuple[list[str], list[str]]:
    """The folders of programs, and the other files, that the allowed variables name."""
    allowed = _allowed()
    folders = [f"{allowed[name]}/bin" for name in filter(_NAMES_TOOLCHAIN.fullmatch, allowed)]
    values = [allowed[name] for name in filter(_NAMES_FILES.fullmatch, allowed)]
    listed = re.split(r"[:\s](?!//)", " ".join(values))
    return folders, list(filter(os.path.isabs, {*values, *listed}))


def _allowed() -> dict[str, str]:
    """An index that was left out would send a private package's name to the public one."""
    return {
        name: without_credentials(value)
        for name in filter(_ALLOWED.fullmatch, os.environ)
        if not (_USER_IN_URL.search(value := os.environ[name]) and name.lower().endswith("_proxy"))
    }


def for_tmp(tmp: str) -> dict[str, str]:
    """Each of these tools would otherwise insist on /tmp."""
    return {
        "TMPDIR": tmp,
        "XDG_RUNTIME_DIR": tmp,  # pnpm
        "TMPPREFIX": f"{tmp}/zsh",  # Its here-documents
        **{name: tmp for agent in AGENTS.values() for name in agent.tmp_variables},
    }


def for_home(home: str, tmp: str, worktree: str) -> dict[str, str]:
    """For a run that has a home of its own."""
    variables = {
        "HOME": home,
        # Java asks the password file for the one, and knows no variable for the other.
        "JAVA_TOOL_OPTIONS": f'-Duser.home="{home}" -Djava.io.tmpdir="{tmp}"',
        "MISE_TRUSTED_CONFIG_PATHS": f"{worktree}:{home}",
        "MISE_CEILING_PATHS": os.path.dirname(worktree),
    }
    if "PIP_CONFIG_FILE" in os.environ:
        variables["PIP_CONFIG_FILE"] = f"{home}/.config/pip/named.conf"
    return variables


def for_git(site: Site, tmp: str) -> dict[str, str]:
    """So that reading commands work with the git directory read-only."""
    variables = {"GIT_TERMINAL_PROMPT": "0", "GIT_OPTIONAL_LOCKS": "0"}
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


def named_by(policy: Policy) -> list[str]:
    routes = (name for route in policy.routes.values() for name in route.env)
    return list(dict.fromkeys((*policy.sandbox.env, *policy.sandbox.hosted_env, *routes)))
