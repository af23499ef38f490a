"""Text as people save it: with or without a BOM, in UTF-8 or UTF-16, with any line ending."""

from __future__ import annotations

import codecs

from lwj.errors import LwjError, quoted

# UTF-32's little-endian mark starts with UTF-16's, so it is tried first.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)


def decode(data: bytes, source: str) -> str:
    """Text with `\\n` line endings. Bytes that are not UTF-8 are kept, as in file names."""
    encoding = _wide_encoding(data)
    try:
        text = data.decode(encoding) if encoding else data.decode("utf-8-sig", "surrogateescape")
    except UnicodeError:
        raise LwjError(f"{quoted(source)} is broken {encoding}; save it as UTF-8") from None
    if "\0" in text:
        raise LwjError(f"{quoted(source)} holds NUL bytes; save it as plain text in UTF-8")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def read(path: str) -> str:
    """The text of a file, or of standard input for `-`."""
    try:
        with open(0 if path == "-" else path, "rb", closefd=path != "-") as file:
            return decode(file.read(), path)
    except OSError as error:
        message = f"cannot read {quoted(path)}: {error.strerror}; check the path"
        raise LwjError(message, error.errno or 0) from None


def content_lines(text: str) -> list[str]:
    """The lines that are neither blank nor comments."""
    return [line for line in text.split("\n") if line.strip()[:1] not in ("", "#")]


def _wide_encoding(data: bytes) -> str | None:
    for mark, encoding in _MARKS:
        if data.startswith(mark):
            return encoding
    if len(data) >= 2 and 0 in data[:2] and data[0] != data[1]:
        return "utf-16-le" if data[0] else "utf-16-be"
    return None
