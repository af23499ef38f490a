"""A job's listing in words, for tables and summaries."""

from __future__ import annotations

import time

from lwj.errors import printable
from lwj.job import outcome, params, states
from lwj.units import format_duration, format_size
from lwj_cmd.table import CYAN, GREEN, RED, YELLOW, Styled, shortened

TYPE_CHECKING = False
if TYPE_CHECKING:
    from lwj.client import Body

LONGEST_TITLE = 40
LONGEST_LABEL = 60
NOTHING = "-"


def title(job: Body, most: int = LONGEST_TITLE) -> str:
    """Its name, else its command."""
    command = " ".join(job["cmdline"] or ())
    if job["array_index"] is not None:
        command = command.removeprefix("sh -c ")
    return shortened(printable(job["name"] or command or NOTHING), most)


def index(job: Body) -> str:
    """What follows the title of an array's job: its parameters, else its index."""
    label = shortened(printable(params.label(job["params"] or {})), LONGEST_LABEL) or job["array_index"]
    if label is None:
        return ""
    return f"[{label}]" if job["name"] else f" [{label}]"


def state(name: str) -> Styled:
    """A state, or the outcome that listings show in its place once the job has ended."""
    if name in outcome.ALL:
        return Styled(name, GREEN if name == outcome.SUCCEEDED else RED)
    return Styled(name, YELLOW if name in states.WAITING else CYAN)


def gpus(job: Body) -> str:
    """Their number, or their memory if the job asked only for that, and how busy it has kept them."""
    memory = job["opts"]["gpu_mem"]
    amount = format_size(memory * job["ntasks"]) if memory and not job["ngpus"] else str(job["ngpus"])
    if job["gpu_utilization"] is not None:
        return f"{amount} ({percent(job['gpu_utilization'])})"
    return f"{amount} (placeholder)" if job["placeholder_gpus"] else amount


def percent(utilization: float | None) -> str:
    return NOTHING if utilization is None else f"{utilization:.0f}%"


def runtime(job: Body) -> str:
    """Of all its attempts."""
    now = time.time()
    spans = [
        (each["completing_time"] or each["end_time"] or now) - each["running_time"]
        for each in job["attempts"]
        if each["running_time"]
    ]
    return format_duration(max(0, sum(spans))) if spans else NOTHING
