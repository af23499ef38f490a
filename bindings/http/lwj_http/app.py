"""Every route of the server."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from http import HTTPStatus
from typing import Any

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route
from starlette.types import ASGIApp

from lwj.job.paging import SORT
from lwj_http import (
    actions,
    chronos_jobs,
    chronos_reports,
    events,
    guard,
    jobs,
    metrics,
    openapi,
    output,
    overview,
    page_files,
    results,
)
from lwj_http.calls import Call, Handler, Policy, endpoint, error_response
from lwj_http.guard import Credentials, Guard
from lwj_http.openapi import Operation


def describe_api(call: Call) -> dict[str, Any]:
    """Read this document."""
    return openapi.document(OPERATIONS)


_JSON, _BYTES = openapi.JSON, "application/octet-stream"
_LISTING = (jobs.AFTER, jobs.LIMIT, SORT, jobs.SEARCH, *jobs.FILTERS)

OPERATIONS = (
    Operation("POST", "/v1/jobs", jobs.submit, "Job", HTTPStatus.CREATED, takes="JobRequest"),
    Operation("GET", "/v1/jobs", jobs.list_page, "JobPage", query=_LISTING),
    Operation("GET", "/v1/jobs/{id}", jobs.show, "Job"),
    Operation("DELETE", "/v1/jobs/{id}", jobs.cancel, status=HTTPStatus.NO_CONTENT),
    Operation("GET", "/v1/jobs/{id}/command", jobs.command, _JSON),
    Operation("GET", "/v1/jobs/{id}/history", jobs.history, _JSON),
    Operation("GET", "/v1/jobs/{id}/submission", overview.submission, _JSON),
    Operation("GET", "/v1/jobs/{id}/output", output.output, _BYTES, query=(output.STREAM, output.FOLLOW)),
    Operation("GET", "/v1/jobs/{id}/output/tail", output.tail, _BYTES, query=(output.OFFSET,)),
    Operation("POST", "/v1/actions/cancel", actions.cancel_jobs, "Count", takes="Selection"),
    Operation("POST", "/v1/actions/hold", actions.hold_jobs, "Count", takes="Selection"),
    Operation("POST", "/v1/actions/release", actions.release_jobs, "Count", takes="Selection"),
    Operation("POST", "/v1/actions/requeue", actions.requeue_jobs, "Count", takes="Selection"),
    Operation("POST", "/v1/actions/update", actions.update_jobs, "Count", takes="Update"),
    Operation("POST", "/v1/actions/rerun", actions.rerun_jobs, "NewJobs", takes="Selection"),
    Operation("GET", "/v1/results", results.results_table, _JSON, query=(*jobs.FILTERS, results.SORT)),
    Operation("GET", "/v1/results.csv", results.results_csv, "text/csv", query=(*jobs.FILTERS, results.SORT)),
    Operation("GET", "/v1/overview", overview.overview, _JSON),
    Operation(
        "GET",
        "/v1/attempts",
        overview.attempts,
        _JSON,
        query=(overview.SINCE, overview.UNTIL, overview.LIMIT),
    ),
    Operation("GET", "/v1/events", events.events, "text/event-stream"),
    Operation("GET", "/v1/metrics", metrics.scrape, "text/plain"),
    Operation("GET", "/v1/openapi.json", describe_api, _JSON),
)
_OWN = tuple((each.method, each.path, each.serve) for each in OPERATIONS)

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


def build_api(policy: Policy, credentials: Credentials) -> ASGIApp:
    """What `lwj serve` serves."""
    return Guard(_api(policy, _CHRONOS, _OWN), guard.no_web_page, credentials.check)


def build_page(policy: Policy, credentials: Credentials, host_names: Collection[str]) -> ASGIApp:
    """What `lwj web` serves. Chronos's routes are left out, for they show jobs' environments."""
    checks = [guard.no_other_origin, credentials.check, *[guard.no_change] * policy.is_read_only]
    api = Route("/v1/{route:path}", Guard(_api(policy, _OWN), *checks))
    app = Starlette(routes=[api, *page_files.routes()])
    return page_files.confined(Guard(app, guard.known_host(host_names)))


def _api(policy: Policy, *tables: Iterable[tuple[str, str, Handler]]) -> ASGIApp:
    app = Starlette(
        routes=list(_routes(*tables)), exception_handlers={HTTPException: _refuse, Exception: _fail}
    )
    app.state.policy = policy
    return app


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
