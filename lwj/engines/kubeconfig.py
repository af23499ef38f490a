"""Which cluster and namespace a submitter means. A job keeps them, for its user may switch to others."""

import os
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from lwj import textfile


class Context(NamedTuple):
    """With no name, it is whichever the files call the present one, or else the cluster around this pod."""

    paths: str = ""  # As in KUBECONFIG.
    name: str | None = None
    namespace: str | None = None


def present_context(environ: Mapping[str, str], cwd: str) -> Context:
    """The first file to name a current context counts, as for kubectl.

    The client's loader would take the last, and so another cluster. Its import would also hold up the broker.
    """
    given = environ.get("KUBECONFIG") or f"{environ.get('HOME') or os.path.expanduser('~')}/.kube/config"
    paths = [os.path.join(cwd, os.path.expanduser(path)) for path in given.split(":") if path]
    name = None
    namespaces: dict[str, str] = {}
    for path in filter(os.path.isfile, paths):
        with suppress(Exception):  # The client will say what is wrong with the file, or that it is missing.
            config = _read(path)
            name = name or config.get("current-context")
            for each in config.get("contexts") or ():
                namespaces.setdefault(str(each["name"]), str(each["context"].get("namespace") or "default"))
    if not isinstance(name, str) or name not in namespaces:
        return Context(":".join(paths))
    return Context(":".join(paths), name, namespaces[name])


def _read(path: str) -> Any:
    import yaml

    return yaml.safe_load(textfile.read(path))
