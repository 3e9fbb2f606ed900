"""The mirrors and the proxy that the owner's own tools are set to use."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from urllib.parse import quote

from agentflowd.core.common.hostnames import Host, in_urls
from agentflowd.runners import settings

_READ_IN_PLACE = {
    "pip": ("/etc/pip.conf", "/etc/xdg/pip/pip.conf"),
    "npm": ("/etc/npmrc", "/usr/etc/npmrc", "/usr/local/etc/npmrc"),
    "uv": ("/etc/uv/uv.toml",),
    "maven": ("/etc/maven/settings.xml",),
}
# What overrules a proxy that is set in a file which runs read in place, such as the system's.
_OVERRULING = {
    "pip": ("PIP_PROXY",),
    "npm": ("npm_config_proxy", "npm_config_https_proxy"),
    "cargo": ("CARGO_HTTP_PROXY",),
    "git": ("http.proxy",),
}

_NO_SETTING = re.compile(
    r"<!--.*?-->|<settings\b.*?>|/\*\s.*?\*/|^[ \t]*(?:#|;|//|init[-.])[^\n]*", re.S | re.M
)
_PROXY = re.compile(
    r"^[ \t:]*(?:proxy_servers:\s+https?|(?:https?[-_.]?)?proxy)[ \t=:]+"
    r"""["']?((?:\w+://)?[^\s"']*[.:][^\s"']+).*(?:\n[ \t]+https?: .*)?""",
    re.I | re.M,
)
_MAVEN_PROXY = re.compile(r"<proxy>.*?</proxy>", re.S)
_EXEMPT = re.compile(r"""(?:no[-_]?proxy|nonproxyhosts)[ \t=:>"']+([^\n<"']+)""", re.I)
_JAVA_PROXY = re.compile(r"^systemProp\.https?\.(?:nonP|p)roxy.*", re.M)
_PROXY_SETTING = re.compile(
    rf"{_PROXY.pattern}|(?s:{_MAVEN_PROXY.pattern})|{_JAVA_PROXY.pattern}|^no[-_]?proxy\b.*",
    re.I | re.M,
)
_REWRITE = re.compile(r'^\s*\[url "(.+)"\]([^[]*)', re.M)


@dataclass
class OwnersNetwork:
    mirrors: list[Host] = field(default_factory=list)
    upstream: dict[str, str] = field(default_factory=dict)  # The proxy, by scheme.
    direct: list[str] = field(default_factory=list)
    overruling: list[str] = field(default_factory=list)  # Variables, and git's keys.


def read(git_dir: str, provider: Iterable[Host]) -> OwnersNetwork:
    """A proxy that only a tool is set to use is not for the provider, or another's mirrors."""
    found = OwnersNetwork(direct=_listed(_variable("no_proxy")))
    for scheme in ("http", "https"):
        if url := _variable(f"{scheme}_proxy") or _variable("all_proxy"):
            found.upstream[scheme] = url
    for name in filter(settings.MIRROR_VARIABLE.fullmatch, os.environ):
        found.mirrors += _servers(os.environ[name])
    tools_proxy, unproxied = None, list(provider)
    git = ("/etc/gitconfig", ".config/git/config", ".gitconfig", f"{git_dir}/config")
    for tool, names in (settings.FILES | {"git": git}).items():
        text = "\n".join(_texts(*names, *_READ_IN_PLACE.get(tool, ())))
        mirrors = _of_git(text) if tool == "git" else _servers(_PROXY.sub("", text))
        found.mirrors += mirrors
        found.direct += _listed(" ".join(_EXEMPT.findall(text)))
        if proxy := next(filter(None, _proxies(text)), None):
            tools_proxy = tools_proxy or proxy
            found.overruling += _OVERRULING.get(tool, ())
        else:
            unproxied += mirrors
    if tools_proxy and not found.upstream:
        found.upstream = dict.fromkeys(("http", "https"), tools_proxy)
        found.direct += (host.name for host in unproxied)
    return found


def without_proxy(text: str) -> str:
    """A copy of a tool's settings that does not lead it past the run's own proxy."""
    return _PROXY_SETTING.sub("", text)


def _listed(hosts: str) -> list[str]:
    return re.findall(r"[^\s,|]+", hosts.lower())


def _proxies(text: str) -> Iterator[str | None]:
    yield from _PROXY.findall(text)
    yield from map(_of_maven, _MAVEN_PROXY.findall(text))
    yield _of_gradle(text)


def _variable(name: str) -> str:
    return os.environ.get(name) or os.environ.get(name.upper(), "")


def _texts(*paths: str) -> Iterator[str]:
    for path in paths:
        with suppress(OSError), open(settings.source(path), "rb") as file:
            text = _NO_SETTING.sub("", file.read().decode(errors="replace"))
            # Gradle's other properties may name any server.
            yield "\n".join(_JAVA_PROXY.findall(text)) if path.endswith(".properties") else text


def _servers(text: str) -> list[Host]:
    found = (host for url in re.findall(r"https?://[^\s,|]+", text) for host in in_urls(url))
    return [host for host in found if host.name != "0.0.0.0"]  # Maven's way to block a repository.


def _of_git(text: str) -> list[Host]:
    """A rule that only turns SSH into HTTPS names no mirror."""
    return [
        host
        for base, rules in _REWRITE.findall(text)
        for original in re.findall(r"^\s*insteadof\s*=\s*(.*[./].*)", rules.lower(), re.M)
        for host in _servers(base)
        if host.name not in original
    ]


def _of_maven(element: str) -> str | None:
    said = dict(re.findall(r"<(\w+)>\s*([^<]*?)\s*</", element))
    if said.get("active") == "false":
        return None
    return _url(*map(said.get, ("host", "port", "username", "password")))


def _of_gradle(text: str) -> str | None:
    said = dict(re.findall(r"^systemProp\.https?\.proxy(\w+)\s*=\s*(\S+)", text, re.M))
    return _url(*map(said.get, ("Host", "Port", "User", "Password")))


def _url(host: str | None, port: str | None, user: str | None, password: str | None) -> str | None:
    login = f"{quote(user, safe='')}:{quote(password or '', safe='')}@" if user else ""
    return host and f"http://{login}{host}:{port or 8080}"
