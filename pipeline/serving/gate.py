"""Turn away a request without the key, or with too large a body, before anything reads it."""

from secrets import compare_digest

from fastapi import HTTPException
from starlette.datastructures import Headers
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

MAX_BODY_BYTES = 2**20
TOO_LARGE = f"The request is over the limit of {MAX_BODY_BYTES:,} bytes."
# These hold nothing of the model.
PUBLIC = ("/", "/health", "/docs", "/openapi.json")


class Gate:
    def __init__(self, app: ASGIApp, key: str) -> None:
        self.app, self.key = app, key

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        headers, size = Headers(scope=scope), 0

        async def counted() -> Message:
            """A body in chunks does not say its length beforehand."""
            nonlocal size
            message = await receive()
            size += len(message.get("body", b""))
            if size > MAX_BODY_BYTES:
                raise HTTPException(413, TOO_LARGE)
            return message

        answer = self.app
        if self.key and scope["path"] not in PUBLIC and not self._has_key(headers):
            detail = "Send the server's key as `Authorization: Bearer KEY`."
            answer = JSONResponse({"detail": detail}, 401, {"WWW-Authenticate": "Bearer"})
        elif int(headers.get("content-length", 0)) > MAX_BODY_BYTES:
            answer = JSONResponse({"detail": TOO_LARGE}, 413)
        await answer(scope, counted, send)

    def _has_key(self, headers: Headers) -> bool:
        scheme, _, given = headers.get("authorization", "").partition(" ")
        return scheme.lower() == "bearer" and compare_digest(given.encode(), self.key.encode())
