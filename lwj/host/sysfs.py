"""Read the kernel's small files, which may be absent, forbidden or gone at any moment."""

from pathlib import Path


def read_text(path: Path) -> str:
    """Return a file's text without the space around it, or nothing if it cannot be read."""
    try:
        return path.read_text(errors="surrogateescape").strip()
    except OSError:
        return ""
