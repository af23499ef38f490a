"""Bringing an older store to today's format.

The module `format_N` has an `upgrade(db)` that makes format N of the one before. It spells out both formats
itself, and imports nothing that could change with a later one.
"""

import sqlite3
from importlib import import_module


def migrate(db: sqlite3.Connection, found: int, wanted: int) -> None:
    """One transaction takes all the steps, so a crash or a full disk leaves the store as it was."""
    with db:
        db.execute("BEGIN")
        for number in range(found + 1, wanted + 1):
            import_module(f"{__name__}.format_{number}").upgrade(db)
        db.execute(f"PRAGMA user_version = {wanted}")
