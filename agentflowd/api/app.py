"""The HTTP application: the routes, and what stands in front of them."""

import importlib
import json
import pkgutil
import re
from contextlib import suppress
from hmac import compare_digest
from importlib.metadata import version

from fastapi import Depends, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Receive, Scope, Send

from agentflowd.api import routes
from agentflowd.api.replies import Failure, reply, router
from agentflowd.core.common import Refusal, plain
from agentflowd.core.model.chat_records import TOKEN_PREFIX
from agentflowd.ports import Unavailable
from agentflowd.supervisor.roots import Roots

VERSION = version("agentflowd")
MAX_REQUEST_BYTES = 32 << 20
# These also take a claim's token, which they compare with that claim's.
_OPEN_TO_CLAIMS = ("/v1/native/observe", "/v1/native/accept")
_SURROGATE = re.compile("[\ud800-\udfff]")


def create_app(roots: Roots, owner_key: str) -> FastAPI:
    app = FastAPI(title="agentflowd", version=VERSION, docs_url=None, redoc_url=None)
    app.router.dependencies.append(Depends(_refuse_surrogates))
    app.state.roots = roots
    for module in pkgutil.iter_modules(routes.__path__):
        importlib.import_module(f"{routes.__name__}.{module.name}")
    app.include_router(router)
    kinds = (Refusal, Unavailable, OSError, RequestValidationError, HTTPException, Exception)
    for expected in kinds:
        app.add_exception_handler(expected, _explain)
    app.add_middleware(_Door, owner_key=owner_key)
    return app


class _Door:
    """Reading needs only the socket. Anything else needs the owner key, or a claim's token."""

    def __init__(self, app: ASGIApp, owner_key: str) -> None:
        self._app, self._authorization = app, f"Bearer {owner_key}".encode()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        refusal = self._refusal(scope) if scope["method"] != "GET" else None
        await (_failure(Request(scope), *refusal) if refusal else self._app)(scope, receive, send)

    def _refusal(self, scope: Scope) -> tuple[int, str, str] | None:
        headers = Headers(scope=scope)
        given = headers.get("authorization", "")
        claims = scope["path"] in _OPEN_TO_CLAIMS and given.startswith(f"Bearer {TOKEN_PREFIX}")
        if not (claims or compare_digest(given.encode(), self._authorization)):
            return 401, "no-key", "This call needs `Authorization: Bearer` with state/owner.key."
        if "transfer-encoding" in headers:
            return 411, "no-length", "Send the request with a Content-Length."
        if int(headers.get("content-length", 0)) > MAX_REQUEST_BYTES:
            message = f"The request is over the limit of {MAX_REQUEST_BYTES:,} bytes."
            return 413, "too-large", message
        return None


async def _refuse_surrogates(request: Request) -> None:
    """JSON can spell half of a character, which no journal, command line or reply can carry."""
    body = None
    if request.method != "GET":
        with suppress(ValueError, RecursionError):  # The route's own validation says what is wrong.
            body = await request.json()
    for name, value in body.items() if isinstance(body, dict) else ():
        if found := _SURROGATE.search(json.dumps([name, value], ensure_ascii=False)):
            fault = f"U+{ord(found[0]):04X} is a lone surrogate, not a character: send UTF-8 text"
            raise RequestValidationError([{"loc": ("body", plain(name)), "msg": fault}])


async def _explain(request: Request, error: Exception) -> Response:
    match error:
        case Refusal():
            return _failure(request, 409, error.reason, error.message)
        case Unavailable() | OSError():
            return _failure(request, 503, "unavailable", str(error))
        case RequestValidationError():
            faults = (
                ".".join(map(str, e["loc"][1:] or e["loc"])) + ": " + e["msg"]
                for e in error.errors()[:10]
            )
            return _failure(
                request, 422, "bad-request", "\n".join(faults).replace("Value error, ", "")
            )
        case HTTPException():
            return _failure(
                request, error.status_code, "bad-request", f"{error.detail}: see /openapi.json"
            )
    return _failure(request, 500, "bug", f"agentflowd failed ({error!r}); its log has the details.")


def _failure(request: Request, status: int, reason: str, message: str) -> Response:
    exit_status = 2 if reason == "not-proven" else 1
    message = _SURROGATE.sub("\ufffd", message)  # It may quote a path, or JSON inside a string.
    return reply(request, Failure(error=reason, message=message, exit_status=exit_status), status)
