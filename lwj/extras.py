"""Optional dependencies, which are imported on use."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager

from lwj.errors import LwjError


@contextmanager
def needed(extra: str) -> Iterator[None]:
    """Wrap the imports of an extra, so that its absence is one line with the remedy."""
    try:
        yield
    except ModuleNotFoundError as error:
        # Naming the packages themselves works wherever lwj came from: a clone, a URL or a wheel.
        cause = f"the {extra} extra is not installed (no module {error.name})"
        raise LwjError(f"{cause}; run: pip install {_packages(extra)}", errno.ENOPKG) from None


def _packages(extra: str) -> str:
    from importlib.metadata import PackageNotFoundError, requires

    try:
        listed = [line.partition(";") for line in requires("lwj") or ()]
    except PackageNotFoundError:
        return f"'.[{extra}]'"
    return " ".join(f"'{package.strip()}'" for package, _, marker in listed if f"'{extra}'" in marker)
