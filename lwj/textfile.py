"""Text as people save it: with or without a BOM, in UTF-8 or UTF-16, with any line ending."""

from __future__ import annotations

from errno import EFBIG
from io import BufferedReader, BytesIO, TextIOWrapper
from json import detect_encoding

from lwj import limits
from lwj.errors import LwjError, quoted
from lwj.units import format_size

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

_PIECE = 1 << 20


def read(path: str) -> str:
    """The text of a file, or of standard input for `-`."""
    return "".join(read_pieces(path, limits.TEXT_FILE_BYTES))


def read_pieces(path: str, most: int) -> Iterator[str]:
    """As `read`, a piece at a time. The file is refused as soon as it has passed `most` bytes."""
    size = 0
    try:
        with open(0 if path == "-" else path, "rb", closefd=path != "-") as file:
            for piece in _decoded(file, path):
                if (size := size + len(piece)) > most:
                    cause = f"{quoted(path)} passes the limit of {format_size(most)}"
                    raise LwjError(f"{cause}; check that it is the right file, or split it", EFBIG)
                yield piece
    except OSError as error:
        message = f"cannot read {quoted(path)}: {error.strerror}; check the path"
        raise LwjError(message, error.errno or 0) from None


def decode(data: bytes, source: str) -> str:
    return "".join(_decoded(BufferedReader(BytesIO(data)), source))


def content_lines(text: str) -> list[str]:
    """The lines that are neither blank nor comments."""
    return [line for line in text.split("\n") if line.strip()[:1] not in ("", "#")]


def _decoded(file: BufferedReader, source: str) -> Iterator[str]:
    """Text with `\\n` line endings. Bytes that are not UTF-8 are kept, as in file names."""
    encoding = detect_encoding(file.peek(4))  # Its rule suits any text that starts with ASCII or a BOM.
    with TextIOWrapper(
        file, encoding, "surrogateescape" if encoding.startswith("utf-8") else "strict"
    ) as text:
        while True:
            try:
                piece = text.read(_PIECE)
            except UnicodeError:
                raise LwjError(f"{quoted(source)} is broken {encoding}; save it as UTF-8") from None
            if "\0" in piece:
                raise LwjError(f"{quoted(source)} holds NUL bytes; save it as plain text in UTF-8")
            yield piece
            if len(piece) < _PIECE:  # At a terminal, another read would wait for another Ctrl-D.
                return
