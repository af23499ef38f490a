"""Authentication. The server runs commands, so every route needs credentials and refuses web pages."""

import base64
import hashlib
import hmac
from dataclasses import dataclass
from http import HTTPStatus

from starlette.datastructures import Headers
from starlette.responses import Response
from starlette.types import ASGIApp, Receive, Scope, Send

from lwj import limits
from lwj_http.calls import error_response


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

    def match(self, authorization: str) -> bool:
        scheme, _, secret = authorization.partition(" ")
        # Digests have one length, so the comparison's time tells nothing of the secret's.
        offered, expected = (hashlib.sha256(each).digest() for each in (secret.strip().encode(), self.secret))
        return hmac.compare_digest(offered, expected) and scheme.lower() == self.scheme.lower()


class Guard:
    def __init__(self, app: ASGIApp, credentials: Credentials) -> None:
        self._app = app
        self._credentials = credentials

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        refusal = self._refusal(Headers(scope=scope)) if scope["type"] == "http" else None
        if refusal:
            await _skip_body(receive)
        await (refusal or self._app)(scope, receive, send)

    def _refusal(self, headers: Headers) -> Response | None:
        # A browser adds the credentials that it remembers to any page's request, but also says whose it is.
        if "origin" in headers or headers.get("sec-fetch-site", "none") != "none":
            return error_response(HTTPStatus.FORBIDDEN, "requests from web pages are refused; use a client")
        if not self._credentials.match(headers.get("authorization", "")):
            scheme = self._credentials.scheme
            response = error_response(HTTPStatus.UNAUTHORIZED, f"wrong or no credentials; send {scheme} ones")
            response.headers["WWW-Authenticate"] = f'{scheme} realm="lwj"'
            return response
        return None


async def _skip_body(receive: Receive) -> None:
    """A client that is still sending would meet a closed connection, and never see the challenge."""
    skipped = 0
    while skipped <= limits.HTTP_BODY_BYTES:
        message = await receive()
        if not message.get("more_body"):
            break
        skipped += len(message["body"])
