"""Run by a job's own Python, which may be old and lack lwj: says where its imports lead, as JSON."""

import importlib.metadata
import importlib.util
import json
import sys


def editable_modules() -> "set[str]":
    names = set()
    for distribution in importlib.metadata.distributions():
        if json.loads(distribution.read_text("direct_url.json") or "{}").get("dir_info", {}).get("editable"):
            own_name = distribution.metadata["Name"].replace("-", "_").lower()
            names.update((distribution.read_text("top_level.txt") or own_name).split())
    return {name for name in names if name.isidentifier()}


def location(name: str) -> "str | None":
    """A package's folder, or a module's file."""
    try:
        spec = importlib.util.find_spec(name)
    except Exception:  # An import hook is anybody's code.
        return None
    return next(iter(spec.submodule_search_locations or ()), spec.origin) if spec else None


if __name__ == "__main__":
    del sys.path[0]  # The folder in which this runs.
    print(json.dumps({"path": sys.path, "modules": {name: location(name) for name in editable_modules()}}))
