"""One HTTP request, as the routes see it. A route is a plain function that runs in a thread."""

import errno
import json
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass
from http import HTTPStatus
from typing import Any

import trio
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response

from lwj import limits
from lwj.client import Client, DisconnectedError, connect
from lwj.errors import LwjError, nearest, quoted
from lwj.options import Option
from lwj.units import format_size

_UNAVAILABLE = (errno.ECONNRESET, errno.EIO, errno.ENOSPC, errno.EDQUOT)


@dataclass(frozen=True)
class Policy:
    """What the server was started with."""

    base: dict[str, Any]  # The request that each job's is laid over: the server's folder and environment.
    allows_gpus: bool = False
    default_gpus: int = 0
    is_read_only: bool = False
    connect: Callable[[], Client] = connect


@dataclass(frozen=True)
class Call:
    request: Request
    body: bytes
    client: Client
    policy: Policy

    def path(self, name: str) -> str:
        return str(self.request.path_params[name])

    def query(self, option: Option) -> Any:
        text = self.request.query_params.get(option.name)
        return option.default if text is None else option.parse(text, option.name)

    def allow_only(self, options: Iterable[Option]) -> None:
        """Refuse other query parameters, and repeated ones: a filter that is dropped selects too much."""
        names = [option.name for option in options]
        for name in self.request.query_params:
            if name not in names:
                remedy = nearest(name, names, f"use {', '.join(names)}" if names else "this route takes none")
                raise LwjError(f"there is no query parameter {quoted(name)}; {remedy}")
            if len(self.request.query_params.getlist(name)) > 1:
                raise LwjError(f"{name} is given more than once; give it once, with commas in a list")

    def json(self) -> dict[str, Any]:
        # No HTML form can send this type, and a script only with the server's consent.
        if (
            self.request.headers.get("content-type", "").partition(";")[0].strip().lower()
            != "application/json"
        ):
            raise HTTPException(HTTPStatus.UNSUPPORTED_MEDIA_TYPE, "send Content-Type: application/json")
        try:
            parsed = json.loads(self.body)
        except (ValueError, RecursionError) as error:
            raise LwjError(f"the body is no valid JSON ({error}); correct it") from None
        if not isinstance(parsed, dict):
            raise LwjError("the body is no JSON object; send one")
        return parsed

    def checked(self, options: Iterable[Option]) -> dict[str, Any]:
        """The members of the body, which must be among these."""
        given, known = self.json(), {option.name: option for option in options}
        for name in given.keys() - known.keys():
            remedy = nearest(name, known, f"use {', '.join(known)}")
            raise LwjError(f"this request has no member {quoted(name)}; {remedy}")
        return {name: known[name].check(value) for name, value in given.items()}


Handler = Callable[[Call], Any]


def endpoint(
    handlers: dict[str, Handler], *, missing: HTTPStatus
) -> Callable[[Request], Awaitable[Response]]:
    """Serve one path, with a handler for each method. `missing` is the status for a job that is not there.

    A handler returns a response, `None` for 204, or a value to send as JSON.
    """

    def run(request: Request, body: bytes) -> Response:
        handler = handlers["GET" if request.method == "HEAD" else request.method]
        policy = request.app.state.policy
        with _connect(policy) as client:
            try:
                result = handler(Call(request, body, client, policy))
            except LwjError as error:
                return error_response(_status_of(error, missing), str(error))
        if result is None:
            return Response(status_code=HTTPStatus.NO_CONTENT)
        return result if isinstance(result, Response) else json_response(result)

    async def serve(request: Request) -> Response:
        return await trio.to_thread.run_sync(run, request, await _read_body(request))

    return serve


def json_response(value: object, status: int = HTTPStatus.OK) -> Response:
    return Response(f"{json.dumps(value)}\n", status, media_type="application/json")


def error_response(status: int, message: str) -> Response:
    return json_response({"status": status, "message": message}, status)


def _connect(policy: Policy) -> Client:
    try:
        return policy.connect()
    except LwjError as error:
        raise HTTPException(HTTPStatus.SERVICE_UNAVAILABLE, str(error)) from None


def _status_of(error: LwjError, missing: HTTPStatus) -> HTTPStatus:
    if isinstance(error, DisconnectedError) or error.errno in _UNAVAILABLE:
        return HTTPStatus.SERVICE_UNAVAILABLE
    return missing if error.errno == errno.ENOENT else HTTPStatus.BAD_REQUEST


async def _read_body(request: Request) -> bytes:
    body = bytearray()
    try:
        async for chunk in request.stream():
            # Reading on past the limit lets a client that is still sending hear the refusal.
            body += chunk if len(body) <= limits.HTTP_BODY_BYTES else b""
    except ClientDisconnect:
        raise HTTPException(HTTPStatus.BAD_REQUEST, "the body was cut short") from None
    if len(body) > limits.HTTP_BODY_BYTES:
        message = f"the body is over the limit of {format_size(limits.HTTP_BODY_BYTES)}; send less"
        raise HTTPException(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, message)
    return bytes(body)
