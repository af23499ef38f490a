"""The events `wreck.state.STATE`. Those of a new array travel as one, whose `jobid` is `[first, last]`."""

from collections.abc import Iterator
from typing import Any

PREFIX = "wreck.state."


def payload_of(job_id: int) -> dict[str, Any]:
    return {"jobid": job_id, "kvs_path": f"lwj.{job_id}"}


def expanded(topic: str, payload: Any) -> Iterator[tuple[str, Any]]:
    """An event for each job that this one stands for. Any other event is passed on as it is."""
    match payload:
        case {"jobid": [int(first), int(last)], "kvs_path": None} if topic.startswith(PREFIX):
            for job_id in range(first, last + 1):
                yield topic, payload | payload_of(job_id)
        case _:
            yield topic, payload
