"""Launch and queue jobs that need cores, memory and GPUs.

The names in `__all__` are the Python API, and `import lwj.joblib` adds a back end to joblib. Everything
else in this package is private.
"""

__version__ = "0.2.0"
__all__ = ["Executor", "Future", "Job", "JobArray", "LwjError", "jobs", "kvs", "report", "submit"]

TYPE_CHECKING = False
if TYPE_CHECKING:
    from lwj.api.executor import Executor
    from lwj.api.future import Future
    from lwj.api.job import Job, JobArray, jobs
    from lwj.api.kvs import kvs
    from lwj.api.submission import submit
    from lwj.errors import LwjError
    from lwj.sweeps.reporting import report
else:
    _HOMES = {
        "Executor": "api.executor",
        "Future": "api.future",
        "Job": "api.job",
        "JobArray": "api.job",
        "LwjError": "errors",
        "jobs": "api.job",
        "kvs": "api.kvs",
        "report": "sweeps.reporting",
        "submit": "api.submission",
    }

    def __getattr__(name: str) -> object:
        """Import the API on first use: every command imports this package, and must not pay for it."""
        # `from lwj import wire` asks here first, so refuse before importing anything.
        if name not in __all__:
            raise AttributeError(f"module 'lwj' has no attribute {name!r}")
        from importlib import import_module

        found = globals()[name] = getattr(import_module(f"lwj.{_HOMES[name]}"), name)
        return found

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]
