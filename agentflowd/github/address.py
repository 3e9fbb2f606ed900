"""Which API serves a repository, and which token goes with it. The rules are those of `gh`."""

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from subprocess import DEVNULL, CalledProcessError
from urllib.parse import urlsplit

import anyio

from agentflowd.core.common import Refusal

_REPOSITORY = re.compile(r"(?!\.+/)[\w.-]+/(?!\.+$)[\w.-]+", re.ASCII)
_SCP_LIKE = re.compile(r"^([^/:]+):(?!//)")
_CLOUD_TOKENS = ("GH_TOKEN", "GITHUB_TOKEN")
_SERVER_TOKENS = ("GH_ENTERPRISE_TOKEN", "GITHUB_ENTERPRISE_TOKEN")


@dataclass(frozen=True)
class Address:
    api: str
    repository: str

    @property
    def host(self) -> str:
        """The name under which `gh` keeps the login."""
        host = urlsplit(self.api).netloc.lower()
        return host.removeprefix("api.") if _in_the_cloud(host) else host

    @property
    def graphql(self) -> str:
        return self.api.removesuffix("/v3") + "/graphql"


async def locate(remote: str, env: Mapping[str, str], repository: str = "") -> Address:
    """The address of `repository`, which by default is the one that the remote's URL names."""
    url = urlsplit(_SCP_LIKE.sub(r"ssh://\1/", remote))
    path = url.path.rstrip("/").removesuffix(".git")
    name = repository or "/".join(path.split("/")[-2:])
    if not _REPOSITORY.fullmatch(name):
        # Not the whole URL, which may hold a password.
        raise Refusal("no-github", f"{name!r} is no GitHub repository: expected OWNER/NAME.")
    if api := env.get("GITHUB_API_URL"):
        if not re.match(r"https?://[^/@]+(/|$)", api):
            raise Refusal(
                "no-github", "GITHUB_API_URL must be a URL such as https://HOST/api/v3, or unset."
            )
        return Address(api.rstrip("/"), name)
    host = url.hostname or (repository and (env.get("GH_HOST") or "github.com"))
    if not host:
        raise Refusal(
            "no-github", "The remote is a local folder. Point it at GitHub, or set GITHUB_API_URL."
        )
    if url.scheme == "ssh" and not _in_the_cloud(host):
        host = await _behind_ssh_alias(host, env)
    elif url.scheme == "https":
        host = url.netloc.rpartition("@")[2].lower()
    if _in_the_cloud(host):
        labels = 3 if host.endswith(".ghe.com") else 2
        return Address("https://api." + ".".join(host.split(".")[-labels:]), name)
    return Address(f"https://{host}/api/v3", name)


async def find_token(address: Address, env: Mapping[str, str]) -> str:
    host = address.host
    names: tuple[str, ...] = ()
    if _in_the_cloud(host):
        names = _CLOUD_TOKENS
    elif env.get("GITHUB_API_URL") or env.get("GH_HOST", "").lower() == host:
        # A remote alone does not earn the token: its host may be no GitHub at all.
        names = _SERVER_TOKENS
    token = next((env[name].strip() for name in names if env.get(name)), "")
    if not token:
        without_tokens = {k: v for k, v in env.items() if k not in _CLOUD_TOKENS + _SERVER_TOKENS}
        command = [env.get("GH_PATH") or "gh", "auth", "token", "--hostname", host]
        token = (await _output(command, without_tokens)).strip()
    # An HTTP library would quote a token that is unfit for a header in its error.
    if not re.fullmatch(r"[!-~]+", token):
        variables = names[0] if names else f"GH_HOST={host} and {_SERVER_TOKENS[0]}"
        raise Refusal(
            "no-github-token",
            f"No usable token for {host}. Run `gh auth login --hostname {host}`, "
            f"or start the daemon with {variables} set.",
        )
    return token


def _in_the_cloud(host: str) -> bool:
    return f".{host}".endswith((".github.com", ".ghe.com"))


async def _behind_ssh_alias(host: str, env: Mapping[str, str]) -> str:
    # -G prints the configuration and connects to nothing.
    found = re.search(r"^hostname (\S+)$", await _output(["ssh", "-G", "--", host], env), re.M)
    return found[1] if found else host


async def _output(command: list[str], env: Mapping[str, str]) -> str:
    """What a helper prints: nothing if it is absent, fails or waits on a locked keyring."""
    with anyio.move_on_after(20), suppress(OSError, CalledProcessError):
        done = await anyio.run_process(command, stdin=DEVNULL, env=env)
        return done.stdout.decode(errors="replace")
    return ""
