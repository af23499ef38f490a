"""Launch and queue jobs that need cores, memory and GPUs.

The names in `__all__` are the Python API; everything else in this package is private.
"""

__version__ = "0.2.0"
__all__ = ["Executor", "Job", "LwjError", "kvs", "submit"]

TYPE_CHECKING = False
if TYPE_CHECKING:
    from lwj.api.executor import Executor
    from lwj.api.jobs import Job, submit
    from lwj.api.kvs import kvs
    from lwj.errors import LwjError
else:

    def __getattr__(name: str) -> object:
        """Import the API on first use: every command imports this package, and must not pay for it."""
        # `from lwj import wire` asks here first, so refuse before importing anything.
        if name not in __all__:
            raise AttributeError(f"module 'lwj' has no attribute {name!r}")
        from importlib import import_module

        homes = {"Executor": "api.executor", "kvs": "api.kvs", "LwjError": "errors"}
        return getattr(import_module(f"lwj.{homes.get(name, 'api.jobs')}"), name)

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]
