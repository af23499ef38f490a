"""What the user said of a source: from the options to the engine's job, and to the shape of a worker."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from lwj.engines.admission import admit
from lwj.engines.engine import JOIN_FLAGS, MARGIN_SECONDS, EngineJob
from lwj.engines.source_options import SOURCE_OPTIONS
from lwj.errors import LwjError, quoted
from lwj.instance import arguments
from lwj.job import views
from lwj.job.totals import totals
from lwj.resource.inventory import Gpu, Inventory
from lwj.settings import Settings
from lwj.units import SIZE_UNITS
from lwj.workers import LEAVE_SECONDS
from lwj_broker.sched.request import ANY_MODEL

MOST_WORKERS = 4096
SHORTEST_WALLTIME = LEAVE_SECONDS + 5

_OPTIONS = {option.name: option for option in SOURCE_OPTIONS}
_REQUIRED = {
    "on": "say where workers come from, with --on ENGINE or --ssh HOST",
    "walltime": "say how long each allocation lasts, as in -T 4h",
    "max": "say how many allocations there may be at once, as in --max 4",
}
_USUAL = ("engine_arg", "gpu_provider")  # The other defaults are for jobs.
_SURROUNDINGS = ("cwd", "environ", "slurm_conf", "slurm_environ")
_ANY_CORES = 4096
_ANY_MEMORY = SIZE_UNITS["P"]
_NO_RANK = -1


class Shape(NamedTuple):
    """What a worker has."""

    cores: int
    mem: int
    gpus: tuple[Gpu, ...]

    @property
    def size(self) -> tuple[int, ...]:
        return len(self.gpus), sum(gpu.memory or 0 for gpu in self.gpus), self.cores, self.mem


class Definition(NamedTuple):
    options: dict[str, Any]  # As given, without the name.
    job: dict[str, Any]  # What the engine is asked for, and how it is reached.

    def option(self, name: str) -> Any:
        return self.options.get(name, _OPTIONS[name].default)

    def is_like(self, other: "Definition") -> bool:
        keys = ("engine", "engine-arg", "slurm-conf")
        return self.options == other.options and all(self.job.get(key) == other.job.get(key) for key in keys)

    def engine_job(self, source: str, tag: str, invitation: str = "") -> EngineJob:
        return EngineJob(tag, {**self.job, "name": f"lwj-{source}"}, invitation)

    @property
    def lifetime(self) -> float:
        """What a fresh worker can offer a job: it takes time to start, and leaves before the end."""
        walltime: int = self.option("walltime")
        return walltime - LEAVE_SECONDS - min(MARGIN_SECONDS, walltime // 10)

    def inventory(self, source: str, seen: Shape | None) -> Inventory:
        """That of a worker that is yet to come."""
        cores, mem, gpus = seen or self._largest_shape()
        return Inventory(_NO_RANK, source, cores, mem, gpus=gpus, name=source, lifetime=self.lifetime)

    def _largest_shape(self) -> Shape:
        """Until a worker has joined, what was not given may be anything. A site may give out whole nodes."""
        gpus = self.option("gpus") or 0
        return Shape(
            self.option("cores") or ((gpus or 1) if self.option("on") == "k8s" else _ANY_CORES),
            self.option("mem") or _ANY_MEMORY,
            tuple(Gpu(str(number), _ANY_MEMORY, ANY_MODEL) for number in range(gpus)),
        )


def define(given: Mapping[str, Any], surroundings: Mapping[str, Any], settings: Settings) -> Definition:
    """`surroundings` is a job's request, of which only the submitter's folder and environment count."""
    options = _checked(given)
    options.pop("name", None)
    gpus, size = options.get("gpus", 0), options.get("size", 1)
    if gpus:
        settings.require_gpus("leave out --gpus")
    request = views.check_request(
        {
            **{name: value for name, value in settings.job_defaults().items() if name in _USUAL},
            **{name: surroundings.get(name) for name in _SURROUNDINGS},
            **{name: options[name] for name in ("on", "walltime", "mem", *_USUAL) if name in options},
            "ntasks": size,
            "nnodes": size,
            "cores_per_task": options.get("cores") or gpus or 1,
            "gpus_per_task": gpus,
        }
    )
    job = admit(request, settings) | views.job_of(request)
    if options["on"] == "k8s":
        job.pop("environ", None)  # The context has been found, and a pod has its image's.
    flags = arguments({name: options.get(name) for name in ("mem", "gpu_discovery")})
    idle_timeout = options.get("idle_timeout", _OPTIONS["idle_timeout"].default)
    return Definition(options, job | totals(job) | {JOIN_FLAGS: [*flags, f"--idle-timeout={idle_timeout}"]})


def _checked(given: Mapping[str, Any]) -> dict[str, Any]:
    for name in given.keys() - _OPTIONS.keys():
        raise LwjError(f"a source has no option {quoted(name)}; lwj workers add --help lists them")
    options = {name: _OPTIONS[name].check(value) for name, value in given.items()}
    for name, remedy in _REQUIRED.items():
        if name not in options:
            raise LwjError(f"{_OPTIONS[name].spellings()[0]} is missing; {remedy}")
    if options["walltime"] < SHORTEST_WALLTIME:
        cause = f"-T {options['walltime']}s leaves a worker no time for jobs"
        raise LwjError(f"{cause}; give at least {SHORTEST_WALLTIME}s, with its unit, as in -T 4h")
    if options.get("idle_timeout", 1) < 1:
        raise LwjError("a worker would end before it got a job; give an --idle-timeout of at least 1s")
    if (workers := options["max"] * options.get("size", 1)) > MOST_WORKERS:
        raise LwjError(
            f"{workers} workers pass the limit of {MOST_WORKERS} for a source; lower --max or --size"
        )
    if "gpu_provider" in options and options["on"] != "k8s":
        raise LwjError(f"--gpu-provider is for k8s, not {options['on']}; leave it out")
    return options
