"""The manual's links lead somewhere, and none of its commands escapes t9005-docs.t unexplained."""

import json
import re
import subprocess
import sys

import pytest
from doc_blocks import FENCED, MARKS, PAGES, RUNNABLE, SOURCE, blocks, matches

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(SOURCE)))
DATA = ("text", "toml", "json", "yaml", "ini", "lua")


def prose(page):
    return FENCED.sub("", page.read_text())


def links(page):
    """The file and the anchor of each relative link."""
    targets = re.findall(r"\]\(([^)\s]+)\)", re.sub(r"`[^`\n]*`", "", prose(page)))
    parts = [target.partition("#") for target in targets if "://" not in target]
    return [((page.parent / path).resolve() if path else page, anchor) for path, _, anchor in parts]


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)$", prose(page))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", [*PAGES, SOURCE / "CHANGELOG.md"], ids=lambda page: page.name)
def test_links_and_anchors_resolve(page):
    for target, anchor in links(page):
        assert target.exists()
        assert not anchor or anchor in anchors(target)


def test_the_readme_leads_to_the_index_and_that_to_every_page():
    readme, index = SOURCE / "README.md", SOURCE / "docs/index.md"
    assert (index, "") in links(readme)
    assert set(PAGES) - {readme, index} <= {target for target, _ in links(index)}


def test_the_site_builds_in_strict_mode_and_can_be_searched(tmp_path):
    build = (sys.executable, "-m", "mkdocs", "build", "--strict", "--quiet", "--site-dir", tmp_path)
    subprocess.run(build, cwd=SOURCE, check=True)
    entries = json.loads((tmp_path / "search/search_index.json").read_text())["docs"]
    assert {"start/concepts/#glossary", "CHANGELOG/#upgrading"} <= {entry["location"] for entry in entries}
    assert not [page for page in tmp_path.rglob("*.html") if "\\|" in page.read_text()]


@each_page
def test_each_block_is_run_or_says_why_not(page):
    if page.name != "commands.md":  # Its indented lines are synopses.
        assert not re.findall(r"\n\n {4}.*", prose(page)), "fence it, so that it is run"
    for block in blocks(page):
        assert block.language in RUNNABLE + DATA, f"line {block.line}"
        assert set(block.marks) <= set(MARKS), f"line {block.line}"
        assert all(block.marks.values()), f"line {block.line}"
        assert block.marks.get("needs") in (None, "CURL", "SLURM"), f"line {block.line}"


@pytest.mark.parametrize(
    ("shown", "printed", "same"),
    [
        ("1  0.4s  train", "1  1m02s    train\n", True),
        ('{..."id": 1, ...}', '{"a": 2, "id": 1, "b": 3}', True),
        ("one", "one\ntwo", False),
        ("1.5", "125", False),
        ("", "a warning", False),
    ],
)
def test_output_is_compared_but_for_durations_and_ellipses(shown, printed, same):
    assert matches(shown, printed) == same
