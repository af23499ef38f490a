"""Settings, each declared once, and read from the site's TOML files and then the user's."""

from __future__ import annotations

import errno
import os
import re
from collections.abc import Iterable, Iterator
from typing import Any

from lwj import settings_paths, textfile
from lwj.errors import LwjError, nearest, quoted
from lwj.job import typos
from lwj.job.fields import JOB_OPTIONS
from lwj.kinds import Duration, Integer, Ports, Size, Text, TextTable, Words
from lwj.limits import SPOOL_BYTES
from lwj.options import Option
from lwj.settings_paths import SYSTEM_FILE

DEFAULTS = "defaults."
GPUS_ENABLED = "gpus.enabled"
BUILT_IN = "built-in"

_SLURM_ARGUMENTS = [
    *("--job-name={{name}}", "--ntasks={{ntasks}}", "--nodes={{nnodes}}"),
    *("--ntasks-per-node={{tasks-per-node}}", "--cpus-per-task={{cores-per-task}}"),
    *("--mem-per-cpu={{mem-per-core-mb}}M", "--time={{walltime-minutes}}"),
]
_SLURM_GPU_ARGUMENTS = ["--gpus={{ngpus}}", "--gpus-per-task={{gpus-per-task}}"]
_LSF_ARGUMENTS = [
    *("-J", "{{name}}", "-n", "{{slots}}", "-R", "span[ptile={{cores-per-node}}]"),
    *("-R", "rusage[mem={{mem-per-node-mb}}MB/host]", "-W", "{{walltime-minutes}}"),
]
_LSF_GPU_ARGUMENTS = ["-gpu", "num={{gpus-per-node}}/host:mode=shared:j_exclusive=yes"]


def _batch_engine(name: str, program: str, arguments: list[str], gpu_arguments: list[str]) -> list[Option]:
    table = f"engines.{name}"
    return [
        Option(f"{table}.arguments", f"templates of {program}'s arguments", Words(), default=arguments),
        Option(f"{table}.gpu-arguments", "added if the job wants GPUs", Words(), default=gpu_arguments),
        Option(f"{table}.folder", "a folder that the nodes share (default: by the state)", Text()),
        Option(f"{table}.python", "the nodes' Python that has lwj (default: this one's path)", Text()),
    ]


_DECLARED = (
    Option("instance.idle-timeout", "the default instance ends when idle so long", Duration(), default=600),
    Option("instance.fanout", "children of each broker in the tree", Integer(2), default=16),
    Option("instance.silence", "a rank that says nothing for so long is lost", Duration(), default=30),
    Option("instance.interface", "the network interface that links between hosts use", Text()),
    Option("instance.shells", "the most job shells of a rank (default: one a core, up to 8)", Integer(1, 32)),
    Option(
        "workers.ports",
        "the ports from which an instance picks one for workers",
        Ports(),
        default="15000-19999",
    ),
    Option(
        "workers.timeout",
        "a worker that is cut off so long kills the jobs that may run again",
        Duration(),
        default=600,
    ),
    Option("jobs.kill-grace", "time between a first signal and SIGKILL", Duration(), default=10),
    Option("jobs.evaluator", "the lwj.evaluators entry point that fills in requests", Text()),
    Option("output.limit", "output kept of a job: head and tail", Size(least=1 << 16), default=SPOOL_BYTES),
    Option("cron.retry-delay", "time before a cron job's failed run is retried", Duration(), default=60),
    Option(
        "cron.disable-after-failures", "disable a cron job after N failures in a row", Integer(), default=0
    ),
    Option(GPUS_ENABLED, "false refuses every job that wants a GPU", default=True),
    Option("gpus.max", "the most GPUs that an instance takes at once", Integer()),
    Option(
        "gpus.preempt-after",
        "a preemptible job runs so long before it yields to another user",
        Duration(),
        default=600,
    ),
    Option("gpus.skip-busy", "skip GPUs on which foreign processes compute", default=True),
    Option("gpus.lock-dir", "where instances lock GPUs", Text(), default="/tmp/lwj-gpu-locks"),
    *_batch_engine("slurm", "sbatch", _SLURM_ARGUMENTS, _SLURM_GPU_ARGUMENTS),
    *_batch_engine("lsf", "bsub", _LSF_ARGUMENTS, _LSF_GPU_ARGUMENTS),
    Option("engines.k8s.image", "the pods' image (default: the template's, else lwj:VERSION)", Text()),
    Option("engines.k8s.python", "the image's Python that has lwj", Text(), default="python3"),
    Option("engines.k8s.namespace", "where Jobs are made (default: the context's)", Text()),
    Option("engines.k8s.service-account", "the pods' account, with which several meet", Text()),
    Option("engines.k8s.node-selector", "labels that a pod's node must have", TextTable()),
    Option("engines.k8s.pod-template", "a file with a pod, in YAML or JSON, to build on", Text()),
    Option("engines.k8s.gpu-provider", "GPUs are asked for as PROVIDER/gpu", Text(), default="nvidia.com"),
    Option("engines.k8s.autoscaled", "nodes come on demand, so a job that fits none waits", default=False),
    Option(
        "engines.k8s.retry-timeout", "time for a pod's image or Secret to appear", Duration(), default=600
    ),
)
SETTINGS: dict[str, Option] = {
    **{setting.name: setting for setting in _DECLARED},
    **{DEFAULTS + field.flag: field for field in JOB_OPTIONS},
}
# The others are read at each submission.
READ_AT_START = tuple(
    name
    for name in SETTINGS
    if name.startswith(("instance.", "workers.", "cron.", "gpus.", "jobs.kill-grace"))
    and name not in (GPUS_ENABLED, "gpus.max")
)


class Settings:
    """Values by dotted name, such as `settings["gpus.max"]`, and the file that gave each."""

    def __init__(self) -> None:
        self.files: list[str] = []  # Also those that do not exist.
        self._values: dict[str, Any] = {}
        self._origins: dict[str, str] = {}

    def __getitem__(self, name: str) -> Any:
        return self._values.get(name, SETTINGS[name].default)

    def origin(self, name: str) -> str:
        return self._origins.get(name, BUILT_IN)

    def table(self, name: str) -> dict[str, Any]:
        """The settings under `[name]`, by their last names."""
        return {key.removeprefix(f"{name}."): self[key] for key in SETTINGS if key.startswith(f"{name}.")}

    def require_gpus(self, remedy: str = "ask for none with -g 0") -> None:
        if not self[GPUS_ENABLED]:
            cause = f"GPU jobs are turned off by [gpus] enabled = false in {self.origin(GPUS_ENABLED)}"
            raise LwjError(f"{cause}; {remedy}")

    def job_defaults(self) -> dict[str, Any]:
        """The `[defaults]` table, as part of a job request."""
        return {
            SETTINGS[name].name: value for name, value in self._values.items() if name.startswith(DEFAULTS)
        }

    def overlay(self, values: dict[str, Any], origin: str) -> None:
        for name, value in values.items():
            # A file that is read later must not undo the site's ban.
            if name != GPUS_ENABLED or self[name]:
                self._values[name] = value
                self._origins[name] = origin


def load(user_file: str | None, site_files: Iterable[str] = ()) -> Settings:
    """Read the system's file, `site_files` and `user_file`, each over the last. Missing ones are empty."""
    paths = filter(None, (SYSTEM_FILE, *site_files, user_file))
    return parse((path, settings_paths.read(path)) for path in paths)


def parse(files: Iterable[tuple[str, bytes | None]]) -> Settings:
    """From each file's path and contents."""
    settings = Settings()
    for path, contents in files:
        settings.files.append(path)
        if contents is not None:
            settings.overlay(_values(textfile.decode(contents, path), path), path)
    return settings


def _values(text: str, path: str) -> dict[str, Any]:
    import tomllib

    try:
        tables = tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise LwjError(f"{quoted(path)} is no valid TOML: {error}; correct it") from None
    values = {}
    for name, value in _flatten(tables):
        try:
            values[name] = check(name, value)
        except LwjError as error:
            raise LwjError(f"{path}, line {_line_of(name, text)}: {error}") from None
    return values


def _flatten(table: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in table.items():
        if isinstance(value, dict) and prefix + key not in SETTINGS:
            yield from _flatten(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


def named(name: str) -> Option:
    if name not in SETTINGS:
        remedy = nearest(name, SETTINGS, "lwj config lists the settings")
        raise LwjError(f"unknown setting {quoted(name)}; {remedy}", errno.EINVAL)
    return SETTINGS[name]


def check(name: str, value: object) -> Any:
    """The stored form of a value from a file."""
    setting = named(name)
    if isinstance(setting.kind, Size):
        # A person wrote this file, so a bare number is as ambiguous as on the command line.
        return setting.parse(str(value), name)
    checked = setting.check(value, name)
    if name in ("defaults.name", "defaults.output", "defaults.error"):
        typos.check_placeholders(name.removeprefix("defaults."), checked, is_array=True)
    return checked


def _line_of(name: str, text: str) -> int:
    """Where a setting stands: `tomllib` keeps no positions, so look for each part of its name in turn."""
    code = re.sub(r"(?m)^[ \t]*#.*$", "", text)
    position = 0
    for part in name.split("."):
        if found := re.compile(rf"(?<![\w-]){re.escape(part)}[\"']?\s*[=.\]]").search(code, position):
            position = found.end()
    return code.count("\n", 0, position) + 1


def load_settings(given: dict[str, Any]) -> Settings:
    """The settings of an instance that is started with these options."""
    path = given.get("config")
    if path and not os.path.exists(path):
        raise LwjError(f"there is no file {quoted(path)}; give --config a TOML file")
    return load(path or settings_paths.user_file(), settings_paths.site_files())
