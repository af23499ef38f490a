"""Who may call. The server runs commands, so every route of the API needs credentials."""

import base64
import hashlib
import hmac
from collections.abc import Callable, Collection
from dataclasses import dataclass
from fnmatch import fnmatchcase
from http import HTTPStatus

from starlette.requests import Request
from starlette.responses import Response
from starlette.types import ASGIApp, Receive, Scope, Send

from lwj import limits
from lwj.errors import quoted
from lwj_http.calls import error_response

Check = Callable[[Request], Response | None]  # It returns its refusal.


class Guard:
    def __init__(self, app: ASGIApp, *checks: Check) -> None:
        self._app = app
        self._checks = checks

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        checks = self._checks if scope["type"] == "http" else ()
        refusal = next(filter(None, (check(Request(scope)) for check in checks)), None)
        if refusal:
            await _skip_body(receive)
        await (refusal or self._app)(scope, receive, send)


@dataclass(frozen=True)
class Credentials:
    scheme: str
    secret: bytes  # As the Authorization header carries it.

    @classmethod
    def basic(cls, user_and_password: str) -> "Credentials":
        return cls("Basic", base64.b64encode(user_and_password.encode(errors="surrogateescape")))

    @classmethod
    def bearer(cls, token: str) -> "Credentials":
        return cls("Bearer", token.encode())

    def check(self, request: Request) -> Response | None:
        scheme, _, secret = request.headers.get("authorization", "").partition(" ")
        # Digests have one length, so the comparison's time tells nothing of the secret's.
        offered, expected = (hashlib.sha256(each).digest() for each in (secret.strip().encode(), self.secret))
        if hmac.compare_digest(offered, expected) and scheme.lower() == self.scheme.lower():
            return None
        response = error_response(
            HTTPStatus.UNAUTHORIZED, f"wrong or no credentials; send {self.scheme} ones"
        )
        response.headers["WWW-Authenticate"] = f'{self.scheme} realm="lwj"'
        return response


def no_web_page(request: Request) -> Response | None:
    """A browser adds the credentials that it remembers to any page's request, but also says whose it is."""
    if "origin" in request.headers or request.headers.get("sec-fetch-site", "none") != "none":
        return _forbidden("requests from web pages are refused; use a client")
    return None


def no_other_origin(request: Request) -> Response | None:
    """Another port of the same host is another origin."""
    headers = request.headers
    own = f"{request.scope['scheme']}://{headers.get('host')}"
    if headers.get("origin", own) != own or headers.get("sec-fetch-site", "none") not in (
        "none",
        "same-origin",
    ):
        return _forbidden("requests from other web pages are refused; use lwj's own page, or a client")
    return None


def known_host(names: Collection[str]) -> Check:
    """Whoever owns another name can point it at this host, and so make this server their page's origin."""

    def check(request: Request) -> Response | None:
        host = request.headers.get("host", "").lower()
        name = host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0]
        if any(fnmatchcase(name, pattern) for pattern in names):
            return None
        return _forbidden(f"this server is not {quoted(name)}; use the link that lwj web printed")

    return check


def no_change(request: Request) -> Response | None:
    if request.method in ("GET", "HEAD"):
        return None
    return _forbidden("this link can only look; start lwj web without --read-only")


def _forbidden(message: str) -> Response:
    return error_response(HTTPStatus.FORBIDDEN, message)


async def _skip_body(receive: Receive) -> None:
    """A client that is still sending would meet a closed connection, and never see the challenge."""
    skipped = 0
    while skipped <= limits.HTTP_BODY_BYTES:
        message = await receive()
        if not message.get("more_body"):
            break
        skipped += len(message["body"])
