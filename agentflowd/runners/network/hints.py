"""Explains a connection that never came to the proxy, from what the program said of it."""

import re
import sys

from agentflowd.core.model import Policy
from agentflowd.runners.wrapper.network.listeners import is_in_use
from agentflowd.runners.wrapper.network.rules import Target, denial

_REFUSED = re.compile(r"refused|could(?:n't| not) connect|EPERM|operation not permitted", re.I)
_LOCAL = re.compile(r"(?:localhost|127\.0\.0\.1|::1)\W{0,3}(?::| port[ =]| on port )(\d{1,5})\b")
_NO_WAY_OUT = re.compile(
    r"temporary failure in name resolution|network is unreachable|\b(?:EAI_AGAIN|ENETUNREACH)\b"
    r"|UnknownHostException|dial tcp: lookup|could not resolve host",
    re.I,
)
_ADD = "To allow it, add under [sandbox] in the policy:"
MOST = 3


def explain(output: str, policy: Policy) -> str:
    """Lines to add to the output of a run whose network was limited."""
    notes = []
    if _REFUSED.search(output):
        named = {int(port) for port in _LOCAL.findall(output)}.difference(policy.sandbox.ports)
        ports = sorted(port for port in named if 0 < port < 1 << 16)[:50]
        notes += [denial(Target("localhost", port)) for port in filter(is_in_use, ports)][:MOST]
        if ports and not notes and sys.platform == "darwin":
            notes.append(f'the sandbox closes loopback. {_ADD} network = ["localhost"]')
    if _NO_WAY_OUT.search(output):
        way = "a program that ignores $HTTPS_PROXY has no way out of the sandbox"
        notes.append(f'{way}. {_ADD} network = "open"')
    return "".join(f"agentflowd: {note}\n" for note in notes)
