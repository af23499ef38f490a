"""What a bare `lwj status` prints: the instance in a few lines."""

from collections import Counter

from lwj.client import Body, connect, locate, login_nodes
from lwj.errors import counted, printable
from lwj.units import format_size, plain
from lwj_cmd import job_text
from lwj_cmd import ranks as rank_text
from lwj_cmd.terminal import say


def show() -> None:
    with connect() as client:
        counts = client.call("job.counts", repeatable=True)
        listing = client.call("resource.list", repeatable=True)
        latest = client.call("job.latest", {"rows": 1}, repeatable=True)
    ranks = rank_text.every(listing)
    workers = rank_text.workers(ranks)
    lines = {
        "Instance": f"{client.uri}, with {counted(len(ranks) - len(workers), 'rank')}",
        "Jobs": ", ".join(f"{counts[word]} {word}" for word in ("running", "waiting", "ended")),
        "Free": _free(listing["ranks"]) if listing["ranks"] or not ranks else "nothing, until a worker joins",
    }
    if workers:
        states = Counter(worker["state"] for worker in workers)
        lines["Workers"] = ", ".join(f"{count} {state}" for state, count in states.most_common())
    for job in latest:
        lines["Last to end"] = f"job {job['id']} ({job_text.title(job)}), with exit code {job['exit_code']}"
    say("\n".join(f"{title + ':':<13}{printable(text)}" for title, text in lines.items()))
    if not (any(locate()) or counts["running"] or counts["waiting"]):
        login_nodes.tell()


def _free(ranks: list[Body]) -> str:
    """What a drained rank has is not to be had."""
    up = [rank for rank in ranks if rank["state"] == "up"]
    cores = plain(round(sum(rank["free_cores"] for rank in up), 3)), sum(rank["cores"] for rank in ranks)
    memory = sum(rank["free_mem"] for rank in up), sum(rank["mem"] for rank in ranks)
    free_gpus = sum(gpu["state"] == "free" for rank in up for gpu in rank["gpus"])
    return (
        f"{cores[0]} of {counted(cores[1], 'core')}, "
        f"{format_size(memory[0])} of {format_size(memory[1])} memory, "
        f"{free_gpus} of {counted(sum(len(rank['gpus']) for rank in ranks), 'GPU')}"
    )
