"""Turn away a request from a stranger, or with too large a body, before anything parses it."""

import re
from asyncio import CancelledError
from secrets import compare_digest

from starlette.datastructures import Headers
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

MAX_BODY_BYTES = 2**20
# A client that is still sending when we hang up sees a broken pipe, and not our reply.
MOST_DRAINED = 64 * MAX_BODY_BYTES
TOO_LARGE = f"The request is over the limit of {MAX_BODY_BYTES:,} bytes."
LOCAL_HOST = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:\d+)?", re.IGNORECASE)
# These hold nothing of the model.
PUBLIC = ("/", "/health", "/docs", "/openapi.json")


class Gate:
    def __init__(self, app: ASGIApp, key: str) -> None:
        self.app, self.key = app, key

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        try:
            await self._admit(scope, receive, send)
        except CancelledError:  # the server is stopping, and has waited long enough
            await JSONResponse({"detail": "The server is stopping."}, 503)(scope, receive, send)

    async def _admit(self, scope: Scope, receive: Receive, send: Send) -> None:
        refusal, parts, size, more = self._refusal(scope), [], 0, True
        while more and size <= MOST_DRAINED:
            message = await receive()
            if message["type"] == "http.disconnect":
                return
            part, more = message.get("body", b""), message.get("more_body", False)
            size += len(part)
            if size > MAX_BODY_BYTES:
                refusal = refusal or JSONResponse({"detail": TOO_LARGE}, 413)
            if not refusal:
                parts.append(part)
        pending = [{"type": "http.request", "body": b"".join(parts)}]

        async def replay() -> Message:
            return pending.pop() if pending else await receive()

        await (refusal or self.app)(scope, replay, send)

    def _refusal(self, scope: Scope) -> JSONResponse | None:
        headers = Headers(scope=scope)
        if not self.key and not LOCAL_HOST.fullmatch(headers.get("host", "")):
            # Or any web page could reach us, by giving its own name this machine's address.
            detail = "Without PRC_EMO_SERVER_KEY, the server answers only to a local host name."
            return JSONResponse({"detail": detail}, 400)
        if self.key and scope["path"] not in PUBLIC and not self._has_key(headers):
            detail = "Send the server's key as `Authorization: Bearer KEY`."
            return JSONResponse({"detail": detail}, 401, {"WWW-Authenticate": "Bearer"})
        return None

    def _has_key(self, headers: Headers) -> bool:
        scheme, _, given = headers.get("authorization", "").partition(" ")
        return scheme.lower() == "bearer" and compare_digest(given.encode(), self.key.encode())
