"""The owner's settings for git and the package managers, without their secrets. It all blocks."""

import json
import os
import re
import tomllib
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import lru_cache
from typing import Any, NamedTuple
from xml.etree import ElementTree

import tomli_w

from agentflowd.core.common.text import SECRET

_SECRET_NAME = re.compile(
    r"auth|token|passw|passphrase|secret|credential|user_?name|[_.:-]key|keyfile|cookie|^key$", re.I
)
_IN_URL = re.compile(r"(?<=://)[^/\s]+@|(?<=/)t/[\w-]{16,}/")  # The second is conda's way.
_GRADLE = re.compile(
    r"\s*(org\.gradle\.(?!project\.)|kotlin\.|android\.|systemProp\.https?\.(non)?[pP]roxy[HP]o)"
)
_GIT = re.compile(
    r"user\.(name|email)|init\.defaultbranch|safe\.directory|diff\.(algorithm|renames)"
    r"|core\.(autocrlf|eol|excludesfile|attributesfile|quotepath)|filter\.lfs\.\w+"
    r"|http\.(.+\.)?(proxy|sslcainfo|sslcapath|sslverify|version)|url\.(https?|file)://.+\.insteadof"
)
_MAVEN = ("mirrors", "proxies", "profiles", "activeProfiles", "pluginGroups", "toolchain")
# Files that settings name, and that hold no secret.
_NAMED = re.compile(
    r"""(?:cafile|cainfo|capath|\bcert|ssl_verify|find-links|excludesfile|attributesfile)"""
    r"""\W+?(~?/[^\s"']+)""",
    re.I,
)
VARIABLES = (
    *("XDG_CONFIG_HOME", "CARGO_HOME", "GRADLE_USER_HOME"),
    *("npm_config_userconfig", "NPM_CONFIG_USERCONFIG"),
)


class Copy(NamedTuple):
    name: str  # Its place in a run's home.
    text: str
    source: str
    is_whole: bool  # Nothing was left out.


def without_credentials(url: str) -> str:
    return _IN_URL.sub("", url)


def copies() -> list[Copy]:
    found = []
    for name, source, clean in _sources():
        # A tool would refuse a damaged file as well, but not every run needs that tool.
        with suppress(OSError, ValueError, ElementTree.ParseError):
            status = os.stat(source)
            found.append(_copy(name, source, clean, status.st_ino, status.st_ctime_ns))
    return found


def for_git(config: Mapping[str, str]) -> Copy:
    lines = []
    for key, value in config.items():
        if _GIT.fullmatch(key) and not SECRET.search(without_credentials(key + " " + value)):
            section, _, name = without_credentials(key).rpartition(".")
            section, _, part = section.partition(".")
            header = f"{section} {_quoted(part)}" if part else section
            lines.append(f"[{header}]\n\t{name} = {_quoted(without_credentials(value))}\n")
    return Copy(".gitconfig", "".join(lines), "", False)


def files_named(copy: Copy) -> list[str]:
    return [os.path.expanduser(path) for path in _NAMED.findall(copy.text)]


def _sources() -> Iterator[tuple[str, str, Callable[[str], str]]]:
    owner, variable = os.path.expanduser("~"), os.environ.get
    config = variable("XDG_CONFIG_HOME") or f"{owner}/.config"
    cargo = variable("CARGO_HOME") or f"{owner}/.cargo"
    gradle = variable("GRADLE_USER_HOME") or f"{owner}/.gradle"
    npmrc = variable("npm_config_userconfig") or variable("NPM_CONFIG_USERCONFIG")
    yield ".npmrc", npmrc or f"{owner}/.npmrc", _lines
    yield ".gradle/gradle.properties", f"{gradle}/gradle.properties", _gradle
    yield ".gradle/init.gradle", f"{gradle}/init.gradle", _script
    for name in ("config", "config.toml"):
        yield f".cargo/{name}", f"{cargo}/{name}", _toml
    for name in (".yarnrc", ".yarnrc.yml", ".condarc", ".pip/pip.conf", ".asdfrc"):
        yield name, f"{owner}/{name}", _lines
    yield ".bunfig.toml", f"{owner}/.bunfig.toml", _toml
    for name in (".m2/settings.xml", ".m2/toolchains.xml"):
        yield name, f"{owner}/{name}", _maven
    for name in ("pip/pip.conf", "go/env"):
        yield (
            f"Library/Application Support/{name}",
            f"{owner}/Library/Application Support/{name}",
            _lines,
        )
    for name in ("pip/pip.conf", "go/env", "pnpm/rc", "pnpm/config.yaml", "git/ignore"):
        yield f".config/{name}", f"{config}/{name}", str if name == "git/ignore" else _lines
    for name in ("uv/uv.toml", "mise/config.toml", "pypoetry/config.toml"):
        yield f".config/{name}", f"{config}/{name}", _toml
    if named := variable("PIP_CONFIG_FILE"):
        yield ".config/pip/named.conf", named, _lines


@lru_cache(maxsize=128)
def _copy(name: str, source: str, clean: Callable[[str], str], *_stamp: int) -> Copy:
    with open(source, errors="replace") as file:
        text = file.read()
    cleaned = clean(text)
    return Copy(name, cleaned, source, cleaned == text)


def _is_plain(name: str, value: str) -> bool:
    return not (_SECRET_NAME.search(name) or SECRET.search(value))


def _lines(text: str) -> str:
    """For `key = value`, `key: value` and `key value`. A comment may hold an old token."""
    lines = map(without_credentials, text.splitlines(keepends=True))
    return "".join(
        line
        for line in lines
        if not line.lstrip().startswith(("#", ";"))
        and _is_plain(re.split(r"=|https?://", line.strip())[0].partition(" ")[0], line)
    )


def _gradle(text: str) -> str:
    """Any other property may be a password, whatever its name."""
    return "".join(filter(_GRADLE.match, _lines(text).splitlines(keepends=True)))


def _script(text: str) -> str:
    return text if _is_plain(text, text) and not _IN_URL.search(text) else ""


def _toml(text: str) -> str:
    def kept(value: Any) -> Any:
        if isinstance(value, dict):
            plain = (key for key in value if key != "env" and not _SECRET_NAME.search(key))
            return {key: kept(value[key]) for key in plain}
        if isinstance(value, list):
            return list(map(kept, value))
        return SECRET.sub("", without_credentials(value)) if isinstance(value, str) else value

    table = tomllib.loads(text)
    plain = kept(table)
    comments = "".join(re.findall(r"#.*", text))
    is_clean = plain == table and _script(comments) == comments
    return text if is_clean else tomli_w.dumps(plain)


def _maven(text: str) -> str:
    top = ElementTree.fromstring(text)
    for element in top.iter():
        element.tag = element.tag.rpartition("}")[2]
        element.text = element.text and without_credentials(element.text)
    top.attrib.clear()
    top[:] = [child for child in top if child.tag in _MAVEN]
    for element in top.iter():
        element[:] = [
            child
            for child in element
            if _is_plain(child.tag, child.text or "")
            # A property may be a password, whatever its name. The address of a mirror is not.
            and (element.tag != "properties" or "://" in (child.text or ""))
        ]
    return ElementTree.tostring(top, "unicode")


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)
