"""Decides from its headers whether a request is let in, before any of its body is read."""

import asyncio
import hmac
from dataclasses import dataclass

from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from chromeball.service.limits import Limits

_READING = ("GET", "HEAD")


@dataclass(frozen=True)
class Access:
    host_names: tuple[str, ...] | None = ("127.0.0.1", "localhost", "[::1]")
    """Another name is another site's, pointed at this computer. None admits any name, and needs a token."""
    token: str | None = None


class Guard:
    """ASGI middleware. Reading the documentation needs no token, and takes no place in the queue."""

    def __init__(self, app: ASGIApp, access: Access, limits: Limits) -> None:
        self.app, self.access, self.limits = app, access, limits
        self.admitted = 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        headers, is_work = Headers(scope=scope), scope["method"] not in _READING
        try:
            self._check_site(headers, is_work)
            if is_work:
                self._check_token(headers)
                self._check_size(int(headers.get("content-length", 0)))
                self._check_queue()
        except HTTPException as refusal:
            response = JSONResponse({"detail": refusal.detail}, refusal.status_code, refusal.headers)
            return await response(scope, receive, send)
        self.admitted += is_work
        try:
            await self.app(scope, self._limited(receive), send)
        finally:
            self.admitted -= is_work

    def _check_site(self, headers: Headers, is_work: bool) -> None:
        host, names = headers.get("host", "").lower(), self.access.host_names
        name, _, port = host.rpartition(":")
        if names is not None and (name if port.isdigit() else host) not in names:
            raise HTTPException(400, f"this service answers only to {', '.join(names)}")
        is_own_origin = headers.get("origin") in (None, f"http://{host}", f"https://{host}")
        is_own_site = headers.get("sec-fetch-site") in (None, "none", "same-origin")
        follows_link = not is_work and headers.get("sec-fetch-dest") == "document"
        if not (is_own_origin and (is_own_site or follows_link)):
            raise HTTPException(403, "pages of other sites may not use this service")

    def _check_token(self, headers: Headers) -> None:
        if self.access.token is None:
            return
        scheme, _, token = headers.get("authorization", "").partition(" ")
        if scheme.lower() != "bearer" or not hmac.compare_digest(token.encode(), self.access.token.encode()):
            raise HTTPException(401, "send the token as `Authorization: Bearer TOKEN`", {"WWW-Authenticate": "Bearer"})

    def _check_size(self, size: int) -> None:
        if size > self.limits.max_upload_mb * 1e6:
            raise HTTPException(413, f"the upload is past the limit of {self.limits.max_upload_mb:g} MB")

    def _check_queue(self) -> None:
        if self.admitted >= self.limits.max_queue:
            message = f"the queue is full, with {self.admitted} requests; try again shortly"
            raise HTTPException(503, message, {"Retry-After": "1"})

    def _limited(self, receive: Receive) -> Receive:
        """A body may come in chunks with no stated length, or stop coming."""
        size, is_complete = 0, False

        async def limited() -> Message:
            nonlocal size, is_complete
            try:
                async with asyncio.timeout(None if is_complete else self.limits.idle_seconds):
                    message = await receive()
            except TimeoutError:
                raise HTTPException(408, f"the upload sent nothing for {self.limits.idle_seconds:g} s") from None
            size += len(message.get("body", b""))
            is_complete = not message.get("more_body")
            self._check_size(size)
            return message

        return limited
