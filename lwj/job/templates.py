"""`{{name}}` in file names, commands and engines' arguments."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping


def fill(template: str, values: Mapping[str, object]) -> str:
    """Put in the values in one pass, so that they stay text. Other names are left as they stand."""
    *pieces, last = template.split("}}")
    filled = []
    for piece in pieces:
        before, opened, name = piece.rpartition("{{")
        filled.append(f"{before}{values[name]}" if opened and name in values else piece + "}}")
    return "".join(filled) + last


def names_in(template: str) -> list[str]:
    return [piece.rpartition("{{")[2] for piece in template.split("}}")[:-1] if "{{" in piece]
