"""Every route of the server."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from http import HTTPStatus
from typing import Any

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route
from starlette.types import ASGIApp

from lwj_http import chronos_jobs, chronos_reports, jobs, metrics, openapi
from lwj_http.calls import Call, Handler, Policy, endpoint, error_response
from lwj_http.guard import Credentials, Guard
from lwj_http.openapi import Operation


def describe_api(call: Call) -> dict[str, Any]:
    """Read this document."""
    return openapi.document(OPERATIONS)


OPERATIONS = (
    Operation("POST", "/v1/jobs", jobs.submit, "Job", HTTPStatus.CREATED, takes="JobRequest"),
    Operation("GET", "/v1/jobs", jobs.list_page, "JobPage", query=(jobs.AFTER, jobs.LIMIT, *jobs.FILTERS)),
    Operation("GET", "/v1/jobs/{id}", jobs.show, "Job"),
    Operation("DELETE", "/v1/jobs/{id}", jobs.cancel, status=HTTPStatus.NO_CONTENT),
    Operation(
        "GET",
        "/v1/jobs/{id}/output",
        jobs.output,
        "application/octet-stream",
        query=(jobs.STREAM, jobs.FOLLOW),
    ),
    Operation("GET", "/v1/metrics", metrics.scrape, "text/plain"),
    Operation("GET", "/v1/openapi.json", describe_api, "application/json"),
)

_SCHEDULER: tuple[tuple[str, str, Handler], ...] = (
    ("POST PUT", "/iso8601", chronos_jobs.define_scheduled),
    ("POST PUT", "/dependency", chronos_jobs.define_dependent),
    ("GET", "/jobs", chronos_jobs.list_jobs),
    ("GET", "/jobs/search", chronos_jobs.search),
    ("GET", "/jobs/summary", chronos_jobs.summary),
    ("GET", "/job/{name}", chronos_jobs.show_job),
    ("PUT", "/job/{name}", chronos_jobs.run_now),
    ("DELETE", "/job/{name}", chronos_jobs.remove),
    ("PUT", "/job/success/{name}", chronos_jobs.mark_success),
    ("DELETE", "/task/kill/{name}", chronos_jobs.kill_tasks),
    ("POST", "/job/{name}/task/{task:path}/progress", chronos_jobs.progress),
    ("GET", "/job/stat/{name}", chronos_reports.job_stat),
    ("GET", "/stats/{key}", chronos_reports.stats),
    ("GET", "/graph/csv", chronos_reports.graph_csv),
    ("GET", "/graph/dot", chronos_reports.graph_dot),
)
_CHRONOS = (
    *(
        (methods, f"{v1}/scheduler{path}", handler)
        for v1 in ("/v1", "")
        for methods, path, handler in _SCHEDULER
    ),
    ("GET", "/metrics", chronos_reports.metrics),
    ("GET", "/ping", chronos_reports.ping),
    ("GET", "/leader", chronos_reports.leader),
)


def build_app(policy: Policy, credentials: Credentials) -> ASGIApp:
    routes = _routes(_CHRONOS, ((each.method, each.path, each.serve) for each in OPERATIONS))
    app = Starlette(routes=list(routes), exception_handlers={HTTPException: _refuse, Exception: _fail})
    app.state.policy = policy
    return Guard(app, credentials)


def _routes(*tables: Iterable[tuple[str, str, Handler]]) -> Iterator[Route]:
    """One route for each path, so that a wrong method is told of all the right ones."""
    handlers: defaultdict[str, dict[str, Handler]] = defaultdict(dict)
    for table in tables:
        for methods, path, handler in table:
            handlers[path] |= dict.fromkeys(methods.split(), handler)
    for path, by_method in handlers.items():
        # Chronos answers an unknown name with 400, and its clients count on that.
        missing = HTTPStatus.NOT_FOUND if "{id}" in path else HTTPStatus.BAD_REQUEST
        yield Route(path, endpoint(by_method, missing=missing), methods=list(by_method))


async def _refuse(request: Request, error: Exception) -> Response:
    assert isinstance(error, HTTPException)
    response = error_response(error.status_code, error.detail)
    response.headers.update(error.headers or {})
    return response


async def _fail(request: Request, error: Exception) -> Response:
    """Chronos's clients read every error as JSON. The traceback still goes to the server's stderr."""
    message = f"the request failed ({type(error).__name__}); see the server's stderr"
    return error_response(HTTPStatus.INTERNAL_SERVER_ERROR, message)
