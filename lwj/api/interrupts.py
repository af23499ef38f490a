"""Telling a program's Ctrl-C from its normal exit."""

import sys


def is_exiting_on_ctrl_c() -> bool:
    """At a prompt, the last exception may be long past."""
    return isinstance(getattr(sys, "last_value", None), KeyboardInterrupt) and not hasattr(sys, "ps1")
