"""What the options for checkpoints imply, and what they rule out."""

from typing import Any

from lwj.errors import LwjError, quoted
from lwj.job import warning
from lwj.settings import Settings
from lwj.units import format_duration
from lwj_broker.job.model import Fields, Spec


def resolve(request: dict[str, Any], _settings: Settings) -> Fields:
    if request.get("preemptible"):
        request["requeue"] = True
    return {}


def check(spec: Spec) -> None:
    given, walltime = spec.fields.get("signal"), spec.request.walltime
    if given and 0 < walltime <= warning.parse(given)[1]:
        cause = f"--signal {quoted(given)} would warn the job at its start"
        raise LwjError(f"{cause}; give a time below its walltime of {format_duration(walltime)}")
