"""The network's part of a Seatbelt profile. Runs share the machine's loopback there."""

from collections.abc import Iterator

from agentflowd.runners.wrapper.network.rules import Rules
from agentflowd.runners.wrapper.order import PROXY_PARAMETER, WrapperOrder


def rules(order: WrapperOrder) -> Iterator[str]:
    if not order.network:
        return
    network = Rules(**order.network)
    whole = any(name == "localhost" and port is None for name, port in network.hosts)
    yield '(deny network-outbound (remote ip "*:*"))'
    yield f'(allow network-outbound (remote ip (param "{PROXY_PARAMETER}")))'
    for port in ["*"] if whole else map(str, sorted({*network.ports, *network.ports_in_use})):
        yield f'(allow network-outbound (remote ip "localhost:{port}"))'
