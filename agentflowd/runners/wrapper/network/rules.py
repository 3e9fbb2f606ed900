"""Which hosts a run may reach, and by which way."""

import re
from contextlib import suppress
from fnmatch import fnmatchcase
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from typing import NamedTuple

LOOPBACK = ("localhost", "127.0.0.1", "::1", "0.0.0.0")  # The names of a run's own.
# Clouds hand out credentials at link-local addresses, and at these.
_METADATA = ("fd00:ec2::254", "fd20:ce::254", "100.100.100.200")
_AUTHORITY = re.compile(r"(?:\[([0-9a-f:.]{2,45})\]|([a-z0-9_.-]{1,253}?)\.?)(?::([0-9]{1,5}))?")


class Target(NamedTuple):
    host: str
    port: int

    @classmethod
    def parse(cls, authority: str, default_port: int) -> "Target":
        found = _AUTHORITY.fullmatch(authority.lower())
        port = int(found[3] or default_port) if found else 0
        if not (found and 0 < port < 1 << 16):
            raise ValueError("the request names no valid host and port")
        return cls(str(IPv6Address(found[1])) if found[1] else found[2], port)

    @property
    def name(self) -> str:
        return f"[{self.host}]" if ":" in self.host else self.host

    def __str__(self) -> str:
        return f"{self.name}:{self.port}"


class Rules(NamedTuple):
    hosts: list[tuple[str, int | None]]  # Each a pattern, with its port or None for any.
    ports: list[int]  # Of the machine's loopback.
    ports_in_use: list[int]  # The same, but left to the run's own server if nothing is there.
    learns: bool  # The owner's own code, which may reach any host.
    upstream: dict[str, str]  # The owner's proxy, by the scheme that it serves.
    direct: list[str]  # The owner's NO_PROXY.
    overruling: list[str]  # Variables and keys of git, for tools that are set to use the owner's.
    unremarked: list[str]  # Patterns whose denial is of no interest.
    learnt: str = ""  # A file of more hosts. `verify` may add to it after a worker has started.

    def allows(self, target: Target, address: str | None = None) -> bool:
        """`address` is one that the host resolves to. A pattern never leads to this machine."""
        patterns = [pattern for pattern, port in self.hosts if port in (None, target.port)]
        if target.host in LOOPBACK:
            return "localhost" in patterns or target.port in (*self.ports, *self.ports_in_use)
        if target.host in patterns or self._has_learnt(target):
            return True
        literal = _address(address or target.host)
        if literal and (literal.is_link_local or str(literal) in _METADATA):
            return False
        if literal and (literal.is_loopback or literal.is_unspecified):
            return self.learns and str(literal) not in LOOPBACK
        return self.learns or any(fnmatchcase(target.host, pattern) for pattern in patterns)

    def _has_learnt(self, target: Target) -> bool:
        with suppress(OSError), open(self.learnt) as file:
            return str(target) in file.read().split()
        return False

    def proxy_for(self, scheme: str, target: Target) -> str | None:
        literal = _address(target.host)
        if target.host in LOOPBACK or (literal and literal.is_loopback):
            return None
        if any(_exempts(entry, target) for entry in self.direct):
            return None
        return self.upstream.get(scheme)

    def is_remarked(self, target: Target) -> bool:
        return not any(fnmatchcase(target.host, pattern) for pattern in self.unremarked)


def denial(target: Target) -> str:
    line = f"ports = [{target.port}]" if target.host in LOOPBACK else f'network = ["{target.name}"]'
    return f"the sandbox denied {target}. To allow it, add under [sandbox] in the policy: {line}"


def _address(host: str) -> IPv4Address | IPv6Address | None:
    try:
        address = ip_address(host)
    except ValueError:
        return None
    return (address.ipv4_mapped if isinstance(address, IPv6Address) else None) or address


def _exempts(entry: str, target: Target) -> bool:
    """An entry of NO_PROXY is `*`, a range of addresses, or a domain with or without a port."""
    if literal := _address(target.host):
        try:
            return literal in ip_network(entry, strict=False)
        except ValueError:
            pass
    domain = entry.lstrip("*.") or "*"
    return any(fnmatchcase(f".{name}", f"*.{domain}") for name in (target.host, str(target)))
