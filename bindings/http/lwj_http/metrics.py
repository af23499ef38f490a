"""`/v1/metrics`, for Prometheus."""

from prometheus_client import (
    CONTENT_TYPE_LATEST,
    CollectorRegistry,
    Counter,
    Gauge,
    disable_created_metrics,
    generate_latest,
)
from starlette.responses import Response

from lwj_http.calls import Call

# The counters are made anew for each scrape, so the time of their making would mislead.
disable_created_metrics()  # type: ignore[no-untyped-call]


def scrape(call: Call) -> Response:
    """Read the queue, the resources and the throughput, for Prometheus."""
    counts = call.client.call("job.counts", repeatable=True)
    resources = call.client.call("resource.list", repeatable=True)
    registry = CollectorRegistry()

    def gauge(name: str, meaning: str, *labels: str) -> Gauge:
        return Gauge(f"lwj_{name}", meaning, labels, registry=registry)

    jobs = gauge("jobs", "Jobs that have not ended.", "state")
    for state in ("waiting", "running"):
        jobs.labels(state).set(counts[state])
    for event in ("submitted", "ended"):
        Counter(f"lwj_jobs_{event}", f"Jobs ever {event}.", registry=registry).inc(counts[event])

    gauge("ranks_lost", "Ranks that have died or gone silent.").set(len(resources["lost"]))
    ranks = [*resources["ranks"], *resources.get("unavailable", ())]
    if workers := [rank for rank in ranks if rank.get("name")]:
        info = gauge("worker_info", "1 for each worker.", "rank", "name", "state")
        for worker in workers:
            info.labels(worker["rank"], worker["name"], worker["state"]).set(1)
    per_rank = {
        "cores": gauge("cores", "Cores.", "rank"),
        "free_cores": gauge("cores_free", "Cores that no job has allocated.", "rank"),
        "mem": gauge("memory_bytes", "Memory.", "rank"),
        "free_mem": gauge("memory_free_bytes", "Memory that no job has allocated.", "rank"),
    }
    allocated = gauge(
        "gpu_booked_ratio", "The share of a GPU that jobs have allocated.", "rank", "gpu", "state"
    )
    for rank in resources["ranks"]:
        for key, metric in per_rank.items():
            metric.labels(rank["rank"]).set(rank[key])
        for gpu in rank["gpus"]:
            allocated.labels(rank["rank"], gpu["name"], gpu["state"]).set(gpu["booked"])
    return Response(generate_latest(registry), headers={"Content-Type": CONTENT_TYPE_LATEST})
