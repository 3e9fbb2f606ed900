"""The route that says how an agent is signed in."""

from collections.abc import Iterable

from agentflowd import durable
from agentflowd.api.replies import AllRoots, Body, router
from agentflowd.providers import KnownProvider, provider
from agentflowd.views.base import View


class Login(Body):
    provider: KnownProvider


class LoginCommand(View):
    argv: tuple[str, ...]
    env: dict[str, str]

    def lines(self) -> Iterable[str]:
        return [" ".join(self.argv)]


@router.changes("/login")
async def login(roots: AllRoots, body: Login) -> LoginCommand:
    """The command that signs the agents' own home in, for the client to run on its terminal."""
    folder = roots.world.home.login(body.provider)
    durable.make_folder(folder)
    invocation = provider(body.provider).login(folder)
    return LoginCommand(argv=invocation.argv, env=dict(invocation.env))
