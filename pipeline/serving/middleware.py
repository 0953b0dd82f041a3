"""Refuse a request from a stranger, or with too large a body, before anything parses it."""

from asyncio import CancelledError
from secrets import compare_digest

from starlette.datastructures import Headers
from starlette.middleware.body_limit import RequestBodyLimitMiddleware
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

MAX_BODY_BYTES = 2**20
# A client that is still sending when we hang up sees a broken pipe, and not our reply.
MOST_DRAINED = 64 * MAX_BODY_BYTES
# Without a key, any web page could reach us by giving its own name this machine's address.
LOCAL_HOSTS = ("127.0.0.1", "localhost", "[::1]")
PUBLIC = ("/", "/health", "/docs", "/openapi.json")  # these hold nothing of the model
CAUSES = {
    400: "Without PRC_EMO_SERVER_KEY, the server answers only to a local host name.",
    401: "Send the server's key as `Authorization: Bearer KEY`.",
    413: f"The request is over the limit of {MAX_BODY_BYTES:,} bytes.",
    503: "The server is stopping.",
}


class AdmissionMiddleware:
    """Checks the key, and turns Starlette's plain-text refusals into JSON like our other errors."""

    def __init__(self, app: ASGIApp, key: str) -> None:
        limited = RequestBodyLimitMiddleware(app, MAX_BODY_BYTES)
        self.app, self.key = TrustedHostMiddleware(limited, None if key else LOCAL_HOSTS), key

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        refusal, size, more = 0 if self._is_allowed(scope) else 401, 0, True

        async def read() -> Message:
            nonlocal size, more
            message = await receive()
            size, more = size + len(message.get("body", b"")), message.get("more_body", False)
            return message

        async def write(message: Message) -> None:
            nonlocal refusal
            if message.get("status") in CAUSES:
                plain = "text/plain" in Headers(raw=message["headers"]).get("content-type", "")
                refusal = message["status"] if plain or size > MAX_BODY_BYTES else 0
            if not refusal:
                await send(message)

        try:
            if not refusal:
                await self.app(scope, read, write)
            while refusal and more and size <= MOST_DRAINED:
                await read()
        except CancelledError:  # the server is stopping, and has waited long enough
            refusal = 503
        if refusal:
            headers = {"WWW-Authenticate": "Bearer"} if refusal == 401 else None
            await JSONResponse({"detail": CAUSES[refusal]}, refusal, headers)(scope, receive, send)

    def _is_allowed(self, scope: Scope) -> bool:
        scheme, _, given = Headers(scope=scope).get("authorization", "").partition(" ")
        has_key = scheme.lower() == "bearer" and compare_digest(given.encode(), self.key.encode())
        return has_key or not self.key or scope["path"] in PUBLIC
