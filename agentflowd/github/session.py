"""Requests to one GitHub API: the token, rate limits, conditional reads and pages."""

from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Any

import httpx

from agentflowd.core.common import Refusal
from agentflowd.github.address import Address, find_token
from agentflowd.ports import Unavailable

_HEADERS = {
    "Accept": "application/vnd.github+json",
    "User-Agent": "agentflowd",
    "X-GitHub-Api-Version": "2022-11-28",
}
_TIMEOUT = 30  # GitHub itself gives up on a request after ten seconds.
_REMEMBERED_PAGES = 256
_MAX_PAGES = 30


class Rejected(Refusal):
    """GitHub understood the request and said no."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__("github-refused", message)
        self.status = status


@dataclass(frozen=True)
class _Page:
    content: Any
    following: str | None
    etag: str | None


class Session:
    def __init__(self, address: Address, env: Mapping[str, str], now: Callable[[], float]) -> None:
        self._address = address
        self._env = env
        self._now = now
        # httpx drops the Authorization header when a redirect leaves the origin.
        self._http = httpx.AsyncClient(headers=_HEADERS, timeout=_TIMEOUT, follow_redirects=True)
        self._token: str | None = None
        self._pages: dict[str, _Page] = {}
        self._quiet_until = 0.0
        self._limits_in_a_row = 0

    async def get(self, url: str) -> Any:
        return (await self._page(url)).content

    async def pages(self, url: str, **query: str) -> list[Any]:
        pages = [await self._page(str(httpx.URL(url, params={**query, "per_page": 100})))]
        while following := pages[-1].following:
            if _origin(following) != _origin(url) or len(pages) == _MAX_PAGES:
                raise Unavailable("GitHub's listing does not end, or goes on at another host.")
            pages.append(await self._page(following))
        return [page.content for page in pages]

    async def write(self, method: str, url: str, body: Mapping[str, Any]) -> Any:
        async with self.request(method, url, body=body) as response:
            return await _json(response)

    @asynccontextmanager
    async def request(
        self, method: str, url: str, *, body: object = None, etag: str | None = None
    ) -> AsyncIterator[httpx.Response]:
        # GitHub may ban a client that goes on asking while it is limited.
        if self._now() < self._quiet_until:
            raise self._limited()
        self._token = self._token or await find_token(self._address, self._env)
        headers = {"Authorization": f"Bearer {self._token}"}
        if etag:
            headers["If-None-Match"] = etag
        try:
            async with self._http.stream(method, url, json=body, headers=headers) as response:
                if response.is_error:
                    await response.aread()
                    raise self._failure(response)
                if response.request.method != method:
                    raise Rejected(301, "The repository has moved: run `git remote set-url`.")
                self._limits_in_a_row = 0
                yield response
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            cause = str(error) or type(error).__name__
            raise Unavailable(f"No answer from {self._address.host}: {cause}") from error

    async def aclose(self) -> None:
        await self._http.aclose()

    async def _page(self, url: str) -> _Page:
        """A reply of "not modified" costs none of the hourly quota."""
        page = self._pages.get(url)
        async with self.request("GET", url, etag=page.etag if page else None) as response:
            if page is None or response.status_code != httpx.codes.NOT_MODIFIED:
                following = response.links.get("next", {}).get("url")
                page = _Page(await _json(response), following, response.headers.get("ETag"))
        self._pages.pop(url, None)
        self._pages[url] = page
        if len(self._pages) > _REMEMBERED_PAGES:
            del self._pages[next(iter(self._pages))]
        return page

    def _failure(self, response: httpx.Response) -> Exception:
        status, said = response.status_code, _explanation(response)
        if (pause := self._pause(response, said)) is not None:
            self._quiet_until = self._now() + pause
            self._limits_in_a_row += 1
            return self._limited()
        told = f"GitHub answered {status} for {self._address.repository}: {said}."
        if response.is_server_error or status == httpx.codes.REQUEST_TIMEOUT:
            return Unavailable(told)
        if status == httpx.codes.UNAUTHORIZED:
            self._token = None
            told += f" Renew the token: `gh auth login --hostname {self._address.host}`."
        elif status in (httpx.codes.FORBIDDEN, httpx.codes.NOT_FOUND):
            told += " Check the name, and that the token may read Actions and write pull requests."
        return Rejected(status, told)

    def _pause(self, response: httpx.Response, said: str) -> float | None:
        """How long to keep quiet, if this is a rate limit. The order is the one GitHub asks for."""
        if response.status_code not in (httpx.codes.FORBIDDEN, httpx.codes.TOO_MANY_REQUESTS):
            return None
        if (seconds := response.headers.get("Retry-After", "")).isdecimal():
            return int(seconds)
        reset = response.headers.get("X-RateLimit-Reset", "")
        if response.headers.get("X-RateLimit-Remaining") == "0" and reset.isdecimal():
            return max(int(reset) - self._now(), 1)
        if response.status_code == httpx.codes.FORBIDDEN and "rate limit" not in said.lower():
            return None
        return min(60 << self._limits_in_a_row, 3600)

    def _limited(self) -> Unavailable:
        seconds = self._quiet_until - self._now()
        return Unavailable(f"GitHub's rate limit is reached for another {seconds:.0f} s.")


async def _json(response: httpx.Response) -> Any:
    await response.aread()
    try:
        return response.json()
    except ValueError as error:
        raise Unavailable(f"The reply from {response.url.host} is not JSON.") from error


def _explanation(response: httpx.Response) -> str:
    try:
        reply = response.json()
        details = [e.get("message") or f"{e['field']} {e['code']}" for e in reply.get("errors", ())]
        return ": ".join([reply["message"], *details]).rstrip(".")[:500]
    except (ValueError, LookupError, TypeError, AttributeError):
        return response.reason_phrase


def _origin(url: str) -> tuple[str, bytes]:
    parsed = httpx.URL(url)
    return parsed.scheme, parsed.netloc
