"""In a pod, tasks get the image's folder and environment, except for what was given for the job by name."""

from collections.abc import Mapping
from typing import Any


def given_variables(job: Mapping[str, Any]) -> dict[str, str]:
    names = job.get("given-variables", ())
    return {name: value for name, value in job.get("environ", {}).items() if name in names}


def given_folder(job: Mapping[str, Any]) -> str | None:
    return job["cwd"] if job.get("given-cwd") else None
