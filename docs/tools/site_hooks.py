"""MkDocs hooks. The pages are written to be read as plain files, and these adapt them to the site."""

import re
from pathlib import Path

from mkdocs.structure.files import File

CHANGELOG = Path(__file__).parents[2] / "CHANGELOG.md"


def on_files(files, config):
    """The changelog lies outside `docs/`, so the site gets a copy."""
    text = CHANGELOG.read_text().replace("](docs/", "](")
    files.append(File.generated(config, CHANGELOG.name, content=text))
    return files


def on_page_markdown(markdown, **_):
    markdown = markdown.replace(f"../{CHANGELOG.name}", CHANGELOG.name)
    # In a table, GitHub needs a backslash before a pipe even in code, where MkDocs would show it.
    return re.sub(r"(?m)^\|.*", lambda row: re.sub(r"`[^`]*`", _unescape_pipes, row[0]), markdown)


def _unescape_pipes(code):
    return code[0].replace("\\|", "|")
