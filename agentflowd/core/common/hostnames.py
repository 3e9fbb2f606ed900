"""Hosts as a policy names them: a name, an address or a pattern, with or without a port."""

import json
import re
from collections.abc import Iterable, Iterator
from ipaddress import IPv6Address
from typing import Annotated, Literal, NamedTuple

from pydantic import AfterValidator, Field, TypeAdapter, WrapValidator

LOOPBACK = ("localhost", "127.0.0.1", "::1", "0.0.0.0")
_HOST = r"\[(?P<address>[0-9a-f:.]+)\]|(?P<name>[a-z0-9_*-]+(?:\.[a-z0-9_*-]+)*)\.?"
_ENTRY = re.compile(rf"(?:{_HOST})(?::(?P<port>[0-9]{{1,5}}))?")
_URL = re.compile(r"(?<![a-z0-9+])([a-z][a-z0-9+]*)://(?:[^\s/]*@)?([^\s/?#\"'<>|;)}\\]+)")
_USUAL_PORTS = {
    "http": 80,
    "https": 443,
    "ws": 80,
    "wss": 443,
    "postgres": 5432,
    "postgresql": 5432,
    "mysql": 3306,
    "mariadb": 3306,
    "redis": 6379,
    "rediss": 6379,
    "mongodb": 27017,
    "amqp": 5672,
    "nats": 4222,
    "sqlserver": 1433,
    "bolt": 7687,
    "neo4j": 7687,
}


class Host(NamedTuple):
    name: str
    port: int | None = None  # None: any.

    @classmethod
    def parse(cls, entry: str) -> "Host | None":
        if not (found := _ENTRY.fullmatch(entry.lower())):
            return None
        port = int(found["port"]) if found["port"] else None
        try:
            name = found["name"] or str(IPv6Address(found["address"]))
        except ValueError:
            return None
        return cls(name, port) if port is None or 0 < port < 1 << 16 else None

    @property
    def is_loopback(self) -> bool:
        return self.name in LOOPBACK

    def __str__(self) -> str:
        name = f"[{self.name}]" if ":" in self.name else self.name
        return f"{name}:{self.port}" if self.port else name


def parsed(entries: Iterable[str]) -> list[Host]:
    return list(filter(None, map(Host.parse, entries)))


def in_urls(text: str) -> Iterator[Host]:
    """The server of each URL in it, or the text itself if that is host:port."""
    for scheme, servers in _URL.findall(text.lower()) or [("", text.strip())]:
        usual = next(filter(None, map(_USUAL_PORTS.get, scheme.split("+"))), None)
        for host in parsed(servers.split(",")):
            if (port := host.port or usual) and "*" not in host.name:
                yield Host(host.name, port)


def allowing(denied: Iterable[str]) -> list[str]:
    """The lines under [sandbox] that would let runs reach these."""
    hosts = parsed(denied)
    keys = {
        "network": sorted({str(Host(host.name)) for host in hosts if not host.is_loopback}),
        "ports": sorted({host.port or 0 for host in hosts if host.is_loopback}),
    }
    return [f"{key} = {json.dumps(values)}" for key, values in keys.items() if values]


def _host(entry: str) -> str:
    entry = entry.strip()
    if entry == "open":
        raise ValueError('write `network = "open"`, without the brackets')
    if host := Host.parse(entry):
        return str(host)
    meant = next((f'"{Host(host.name)}"' for host in in_urls(entry)), None)
    usual = '"example.com", "*.example.com", "10.0.0.5:8080" or "[fd00::5]", in ASCII'
    raise ValueError(f"{entry!r} is no host: write {meant or usual}")


_LISTED = TypeAdapter(tuple[Annotated[str, AfterValidator(_host)], ...])


def _open_or_listed(value: object, _: object) -> object:
    """A union would report each of its members' objections."""
    if isinstance(value, str) and value != "open":
        raise ValueError(f'write "open", or a list of hosts such as {json.dumps([value])}')
    return value if value == "open" else _LISTED.validate_python(value)


Hosts = Annotated[tuple[str, ...] | Literal["open"], WrapValidator(_open_or_listed)]
Port = Annotated[int, Field(ge=1, le=65535, strict=True)]
