"""What a job may not ask of its streams."""

import os

from lwj.errors import LwjError, quoted
from lwj.job.output_names import STDERR_KEY, STDOUT_KEY
from lwj_broker.job.model import Spec

# In the job shell these would name its own descriptors, which belong to other jobs.
_DESCRIPTOR_NAMES = ("/dev/fd/", "/dev/stdin", "/dev/stdout", "/dev/stderr", "/proc/self/")


def check_streams(spec: Spec) -> None:
    job = spec.fields
    if job.get("pty") and job["ntasks"] > 1:
        raise LwjError(f"--pty serves one task, not {job['ntasks']}; leave out -n and -N")
    sources = [route["src"] for route in job.get("input.config", ())]
    for name in filter(None, (job.get(STDOUT_KEY), job.get(STDERR_KEY), *sources)):
        if os.path.normpath(name).startswith(_DESCRIPTOR_NAMES):
            raise LwjError(f"a job cannot open your {quoted(name)}; name a file, or use wreckrun in a pipe")
