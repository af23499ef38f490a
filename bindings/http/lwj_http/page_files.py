"""The files of the web page, and the headers that confine it. They hold no data, and need no token."""

import base64
import hashlib
import re
from collections.abc import Iterator
from pathlib import Path

from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response
from starlette.routing import BaseRoute, Mount, Route
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp, Message, Receive, Scope, Send

_FOLDER = Path(__file__).parent / "page"
_INDEX = (_FOLDER / "index.html").read_text(encoding="utf-8")


def _digest_of_import_map() -> str:
    """An import map cannot be a file of its own, so it is the one inline script that may run."""
    (import_map,) = re.findall(r'<script type="importmap">(.*?)</script>', _INDEX, re.DOTALL)
    return base64.b64encode(hashlib.sha256(import_map.encode()).digest()).decode()


_POLICY = (
    "default-src 'none'",
    f"script-src 'self' 'sha256-{_digest_of_import_map()}'",
    "style-src 'self'",
    "img-src 'self'",
    "connect-src 'self'",
    "base-uri 'none'",
    "form-action 'none'",
    "frame-ancestors 'none'",
    # With no policy to make trusted values, the browser refuses to turn any text into markup.
    "require-trusted-types-for 'script'",
    "trusted-types 'none'",
)
_HEADERS = {
    "Content-Security-Policy": "; ".join(_POLICY),
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


def routes() -> Iterator[BaseRoute]:
    """The page itself tells its views apart, and says if an address leads to none."""

    async def index(request: Request) -> Response:
        return HTMLResponse(_INDEX)

    yield Mount("/page", StaticFiles(directory=_FOLDER))
    yield Route("/{view:path}", index)


def confined(app: ASGIApp) -> ASGIApp:
    async def serve(scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                # Files are checked at each use, so that an upgrade shows. Jobs' data stays off the disk.
                caching = "no-store" if scope["path"].startswith("/v1/") else "no-cache"
                MutableHeaders(scope=message).update(_HEADERS | {"Cache-Control": caching})
            await send(message)

        await app(scope, receive, send_with_headers)

    return serve
