"""Text as people save it: with or without a BOM, in UTF-8 or UTF-16, with any line ending."""

from __future__ import annotations

from json import detect_encoding

from lwj.errors import LwjError, quoted


def decode(data: bytes, source: str) -> str:
    """Text with `\\n` line endings. Bytes that are not UTF-8 are kept, as in file names."""
    encoding = detect_encoding(data)  # Its rule suits any text that starts with ASCII or a BOM.
    try:
        text = data.decode(encoding, "surrogateescape" if encoding.startswith("utf-8") else "strict")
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
