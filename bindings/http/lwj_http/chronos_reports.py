"""Chronos's routes that report: statistics, the graph, metrics and liveness."""

import csv
import io
import math
import statistics
from datetime import UTC, datetime
from typing import Any

import isodate
from starlette.responses import PlainTextResponse, Response

from lwj.cron.requests import listed
from lwj.errors import LwjError, quoted
from lwj_http.calls import Call
from lwj_http.chronos_jobs import named_job

_QUANTILES = {"median": 50, **{f"{share}thPercentile": share for share in (75, 95, 98, 99)}}


def job_stat(call: Call) -> dict[str, Any]:
    cron_job = named_job(call)
    runs = [run for run in cron_job["history"] + cron_job["runs"] if run["job"]]
    return {
        "histogram": _histogram(cron_job),
        "taskStatHistory": [_task(cron_job, run) for run in reversed(runs)],
    }


def stats(call: Call) -> list[dict[str, Any]]:
    key = call.path("key")
    if key not in (*_QUANTILES, "mean"):
        raise LwjError(f"there is no statistic {quoted(key)}; use mean, {', '.join(_QUANTILES)}")
    times = {
        cron_job["name"]: _histogram(cron_job)[key] / 1000 for cron_job in listed(call.client, history=True)
    }
    return [
        {"jobNameLabel": name, "time": times[name]} for name in sorted(times, key=lambda name: -times[name])
    ]


def graph_csv(call: Call) -> Response:
    jobs = list(listed(call.client))
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerows(("node", cron_job["name"], cron_job["status"], cron_job["state"]) for cron_job in jobs)
    writer.writerows(
        ("link", parent, cron_job["name"]) for cron_job in jobs for parent in cron_job["parents"]
    )
    # chronos-python takes an empty body for an error.
    return PlainTextResponse(text.getvalue() or "\n")


def graph_dot(call: Call) -> Response:
    """A name holds neither quotes nor backslashes, so quoting it is enough."""
    jobs = list(listed(call.client))
    nodes = [f'  "{cron_job["name"]}";' for cron_job in jobs]
    links = [f'  "{parent}" -> "{cron_job["name"]}";' for cron_job in jobs for parent in cron_job["parents"]]
    return PlainTextResponse("\n".join(("digraph G {", *nodes, *links, "}\n")))


def metrics(call: Call) -> dict[str, Any]:
    counters, histograms = {}, {}
    for cron_job in listed(call.client, history=True):
        for outcome, count in (("success", "success_count"), ("failure", "error_count")):
            counters[f"jobs.run.{outcome}.{cron_job['name']}"] = {"count": cron_job[count]}
        histograms[f"jobs.run.time.{cron_job['name']}"] = _histogram(cron_job)
    gauges = {"jobs.count": {"value": len(histograms)}}
    return {"gauges": gauges, "counters": counters, "histograms": histograms}


def ping(call: Call) -> Response:
    call.client.call("job.counts")
    return PlainTextResponse("pong\n")


def leader(call: Call) -> dict[str, str]:
    return {"leader": call.request.url.netloc}


def _histogram(cron_job: dict[str, Any]) -> dict[str, float]:
    """Milliseconds, over the runs that are remembered."""
    times = sorted(1000 * (run["ended"] - run["started"]) for run in cron_job["history"] if run["started"])
    if not times:
        return dict.fromkeys((*_QUANTILES, "mean", "count"), 0)
    quantiles = {name: times[math.ceil(len(times) * share / 100) - 1] for name, share in _QUANTILES.items()}
    return quantiles | {"mean": statistics.fmean(times), "count": len(times)}


def _task(cron_job: dict[str, Any], run: dict[str, Any]) -> dict[str, Any]:
    started, ended = (
        datetime.fromtimestamp(run[key], UTC) if run[key] else None for key in ("started", "ended")
    )
    task = {
        "taskId": run["task"],
        "jobName": cron_job["name"],
        "slaveId": f"lwj.{run['job']}",
        "startTime": _clock(started),
        "endTime": _clock(ended),
        "duration": isodate.duration_isoformat(ended - started) if started and ended else "N/A",
        "status": "Running" if not ended else "Success" if run["succeeded"] else "Fail",
    }
    if cron_job["chronos"].get("dataProcessingJobType"):
        task["numElementsProcessed"] = run["elements"]
    return task


def _clock(moment: datetime | None) -> str:
    return moment.strftime("%m/%d/%y %H:%M:%S") if moment else "N/A"
