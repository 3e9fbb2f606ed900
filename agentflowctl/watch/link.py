"""Calls to the daemon that can be awaited and cancelled, which those of `client` cannot."""

import json
import os
from collections.abc import AsyncIterator
from typing import Any

import httpx

from agentflowctl import client

GONE = httpx.TransportError


class Refused(Exception):
    """Its text is the daemon's reason."""


class AsyncClient:
    def __init__(self) -> None:
        socket = os.path.join(client.home(), "run", "agentflowd.sock")
        self._http = httpx.AsyncClient(
            transport=httpx.AsyncHTTPTransport(uds=socket, verify=False),  # There is no TLS.
            base_url="http://agentflowd/v1",
            params={"repo": client.selection.folder(), "root": client.selection.root},
            headers={"accept": "application/json"},
            timeout=None,
        )

    async def get(self, path: str, **query: Any) -> Any:
        return _data(await self._http.get(path, params=query))

    async def text(self, path: str, **query: Any) -> str:
        return (await self._http.get(path, params=query, headers={"accept": "text/plain"})).text

    async def post(self, path: str, **body: Any) -> Any:
        signed = {"authorization": f"Bearer {client.key()}"}
        return _data(await self._http.post(path, json=body, headers=signed))

    async def stream(self, path: str, **query: Any) -> AsyncIterator[list[Any]]:
        """The objects of each part that arrives."""
        async with self._http.stream("GET", path, params=query) as reply:
            if not reply.is_success:
                await reply.aread()
                _data(reply)
            rest = b""  # `aiter_lines` would also split at a line separator inside a string.
            async for chunk in reply.aiter_bytes():
                *lines, rest = (rest + chunk).split(b"\n")
                yield [json.loads(line) for line in lines]


def _data(reply: httpx.Response) -> Any:
    if not reply.is_success:
        raise Refused(reply.json()["message"])
    return reply.json()
