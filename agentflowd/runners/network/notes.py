"""What the owner should know of the network, and cannot read in the policy."""

from contextlib import suppress

from agentflowd.core.common import Refusal
from agentflowd.core.model import Policy
from agentflowd.ports import Unavailable
from agentflowd.runners.environment import named_by
from agentflowd.runners.machine import Machine
from agentflowd.runners.network import reach


async def caveat(machine: Machine, policy: Policy) -> str | None:
    """One line, where the list cannot be held."""
    if policy.sandbox.is_open or policy.runner == "ray":  # Its nodes have sandboxes of their own.
        return None
    with suppress(Refusal, Unavailable):  # Having no sandbox is reported as a fault.
        backend = await machine.sandbox(policy.sandbox.mode)
        if not backend.limits_network:
            who, fix = "This bubblewrap", "use one that is not setuid and can `--unshare-net`"
            if backend.name == "landlock":
                who, fix = "Landlock", 'use bubblewrap (install it, keep `mode = "auto"`, restart)'
            return (
                f"{who} cannot hold a list of hosts, so runs reach the whole network, loopback "
                f'included: {fix}, or accept it with `network = "open"` under [sandbox].'
            )
    return None


async def at_approval(machine: Machine, policy: Policy) -> tuple[str, ...]:
    if line := await caveat(machine, policy):
        return (line,)
    opened = () if policy.sandbox.is_open else reach.services(named_by(policy))
    return tuple(f"{name} opens port {host.port} of this machine." for name, host in opened)
