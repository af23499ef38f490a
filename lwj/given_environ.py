"""The environment as it was handed to this process, for passing on."""

import os

_COERCED_TO = ("C.UTF-8", "C.utf8", "UTF-8")


def undo_locale_coercion() -> None:
    """In the C locale Python sets LC_CTYPE as it starts (PEP 538), which would change how children work."""
    if os.environ.get("LC_CTYPE") not in _COERCED_TO:
        return
    with open("/proc/self/environ", "rb") as given:
        _, found, rest = (b"\0" + given.read()).partition(b"\0LC_CTYPE=")
    if found:
        os.environb[b"LC_CTYPE"] = rest.partition(b"\0")[0]
    else:
        del os.environ["LC_CTYPE"]
