"""Putting values into the script of `sh -c`, where each must stay one word and never become code."""

import re
import shlex
from collections.abc import Mapping

_TOKEN = re.compile(r"""\{\{([^{}]*)\}\}|\$\(|(?<!\S)#|[\\'"()`\n]""")
_SPECIAL_IN_DOUBLE_QUOTES = re.compile(r'[\\"$`]')
_CLOSER = {"'": "'", '"': '"', "#": "\n", "(": ")", "$(": ")", "`": "`"}
# What can begin inside each of these. Elsewhere, anything can.
_OPENERS_WITHIN = {"'": (), "#": (), '"': ("$(", "`")}


def fill(script: str, values: Mapping[str, object]) -> str:
    """As `templates.fill`, with each value quoted to suit the quotes that stand around its placeholder."""
    opened = [""]
    escaped_at = -1

    def replace(token: re.Match[str]) -> str:
        nonlocal escaped_at
        text, within = token[0], opened[-1]
        if token[1] in values:
            return _quoted(str(values[token[1]]), within)
        if token.start() == escaped_at:
            return text
        if text == "\\" and within not in ("'", "#"):
            escaped_at = token.end()
        elif text == _CLOSER.get(within):
            opened.pop()
        elif text in _OPENERS_WITHIN.get(within, _CLOSER):
            opened.append(text)
        return text

    return _TOKEN.sub(replace, script)


def _quoted(value: str, within: str) -> str:
    if within == "'":
        return value.replace("'", "'\\''")
    if within == '"':
        return _SPECIAL_IN_DOUBLE_QUOTES.sub(r"\\\g<0>", value)
    if within == "#":
        return value.replace("\n", " ")
    if within == "`":  # The shell takes one level of backslashes away before it reads that command.
        return re.sub(r"[\\`$]", r"\\\g<0>", shlex.quote(value))
    return shlex.quote(value)
