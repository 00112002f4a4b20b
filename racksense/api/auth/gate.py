"""What every request passes before it is routed. It keeps other sites' pages out."""

from collections.abc import Collection

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from racksense.listening import is_own_host

MAX_BODY_BYTES = 65_536

_RESPONSE_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}


class Gate:
    def __init__(self, app: ASGIApp, host_names: Collection[str]) -> None:
        self._app = app
        self._host_names = host_names

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in _RESPONSE_HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        app = self._app
        if refusal := self._refusal(scope["method"], Headers(scope=scope)):
            app = JSONResponse({"error": refusal[1]}, refusal[0])
        await app(scope, receive, send_with_headers)

    def _refusal(self, method: str, headers: Headers) -> tuple[int, str] | None:
        host = headers.get("host", "").lower()
        if not is_own_host(host, self._host_names):
            return 421, "ask for an IP address, for localhost, or for a name in api.host_names"
        foreign_origin = headers.get("origin", f"http://{host}") not in (f"http://{host}", f"https://{host}")
        foreign_site = headers.get("sec-fetch-site", "none") not in ("none", "same-origin")
        # A link in a ticket may lead here: the page that holds it learns nothing by that.
        follows_link = method == "GET" and headers.get("sec-fetch-dest") == "document"
        if foreign_origin or (foreign_site and not follows_link):
            return 403, "a page on another site can't use this API"
        # No form can send JSON, and a script can't without asking first, which is never granted.
        media_type = headers.get("content-type", "").partition(";")[0].strip().lower()
        if method not in ("GET", "HEAD") and media_type != "application/json":
            return 415, "send JSON, with `Content-Type: application/json`"
        if int(headers.get("content-length", 0)) > MAX_BODY_BYTES:  # The HTTP parser has checked its form.
            return 413, f"too large: a body may have {MAX_BODY_BYTES} bytes"
        return None
