"""Command lists, settings and discovery output mean the same however an editor saved them."""

import json
from pathlib import Path

import pytest

from lwj import settings, textfile
from lwj.errors import LwjError
from lwj_broker.resource import script

SAVINGS = {
    "clean": lambda text: text.encode(),
    "bom": lambda text: text.encode("utf-8-sig"),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "no last newline": lambda text: text.rstrip().encode(),
    "blank lines": lambda text: ("\n" + text.replace("\n", "\n \t\n")).encode(),
    "comments": lambda text: ("# mine\n" + text.replace("\n", "\n  # more\n")).encode(),
    "notepad": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "utf-16 be": lambda text: f"\ufeff{text}".encode("utf-16-be"),
    "utf-16 le, no bom": lambda text: text.encode("utf-16-le"),
    "utf-16 be, no bom": lambda text: text.encode("utf-16-be"),
    "utf-32": lambda text: text.encode("utf-32"),
}


@pytest.fixture(params=SAVINGS)
def save(request, tmp_path):
    def write(text):
        (tmp_path / "saved").write_bytes(SAVINGS[request.param](text))
        return str(tmp_path / "saved")

    return write


def load(tmp_path, *texts):
    """The settings of site files, and last the user's file, with these texts."""
    paths = [tmp_path / f"{number}.toml" for number in range(len(texts))]
    for path, text in zip(paths, texts, strict=True):
        path.write_text(text)
    return settings.load(str(paths[-1]), map(str, paths[:-1]))


def test_a_command_list(save):
    lines = ["echo é # kept", "  echo '\u2028\f' two"]
    assert textfile.content_lines(textfile.read(save("\n".join(lines) + "\n"))) == lines


def test_settings(save):
    loaded = settings.load(save('[defaults]\nname = "é"\nmem = "2G"\n[gpus]\nmax = 3\n'))
    assert (loaded.job_defaults(), loaded["gpus.max"]) == ({"name": "é", "mem": 2 << 30}, 3)


def test_discovery_output(save):
    path = save(json.dumps({"name": "gpu", "addresses": ["4", "7"]}, indent=1) + "\n")
    assert [gpu.name for gpu in script.parse(Path(path).read_bytes())] == ["4", "7"]


def test_bytes_that_are_not_utf8_are_kept():
    assert textfile.decode(b"cat caf\xe9\n", "list").encode(errors="surrogateescape") == b"cat caf\xe9\n"


@pytest.mark.parametrize(
    ("data", "cause"), [(b"\x7fELF\0\0", "holds NUL bytes"), (b"\xff\xfea\0b", "is broken utf-16")]
)
def test_what_is_no_text_is_refused(data, cause):
    with pytest.raises(LwjError, match=f"^'list' {cause}; save it as"):
        textfile.decode(data, "list")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[gpus]\n# mxa\n\nmxa = 1", "line 4: unknown setting 'gpus.mxa'; did you mean gpus.max?"),
        ("[gpu]\nmax = 1", "line 2: unknown setting 'gpu.max'; did you mean gpus.max?"),
        ("\njobs.kill_grace = 1", "line 2: unknown setting 'jobs.kill_grace'; did you mean jobs.kill-grace?"),
        ("idle-timeout = 1", "line 1: unknown setting 'idle-timeout'; did you mean instance.idle-timeout?"),
        ("[defaults]\nmem = 4", "line 2: defaults.mem takes a size with its unit"),
        ("[gpus]\nenabled = 'no'", "line 2: gpus.enabled takes true or false, not 'no'"),
        ("[instance]\nfanout = 1", "line 2: instance.fanout takes a whole number of at least 2, not 1"),
        ("[gpus]\nmax = 1\nmax = 2", "is no valid TOML: Cannot overwrite a value (at"),
    ],
)
def test_a_bad_setting_is_named_with_its_line(tmp_path, text, message):
    with pytest.raises(LwjError, match=r"0\.toml") as refusal:
        load(tmp_path, text)
    assert message in str(refusal.value)


def test_the_user_has_the_last_word_but_for_the_sites_ban(tmp_path):
    loaded = load(tmp_path, "[gpus]\nmax = 1\nenabled = false", "[gpus]\nmax = 2\nenabled = true")
    assert (loaded["gpus.max"], loaded.origin("gpus.max")) == (2, str(tmp_path / "1.toml"))
    assert (loaded["gpus.enabled"], loaded.origin("gpus.enabled")) == (False, str(tmp_path / "0.toml"))
    assert (loaded["jobs.kill-grace"], loaded.origin("jobs.kill-grace")) == (10, "built-in")
