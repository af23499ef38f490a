"""Which lines of `--each` may start without sh."""

import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lwj_shell.starting.plain_lines import words_of

ENVIRON = {b"PWD": b"/here", b"BASH_FUNC_module%%": b"() { :; }"}


def test_a_program_and_plain_words():
    assert words_of(" ./fit\t--seed=3  a,b.csv ", ENVIRON, "/here") == ["./fit", "--seed=3", "a,b.csv"]


@pytest.mark.parametrize(
    "line",
    ["", "A=1 fit", "echo -e a", "cd /", "time fit", ". ./rc", "module load x", "-x", "%1", "fit\nfit"]
    + [f"fit a{sign}" for sign in "|&;<>()$`\\\"'*?[]#~{}!^\r\u00a0"],
)
def test_what_is_left_to_sh(line):
    assert words_of(line, ENVIRON, "/here") is None


def test_sh_corrects_a_stale_pwd():
    assert words_of("fit", ENVIRON, "/there") is None


@settings(deadline=None, max_examples=50)
@given(st.text(" \ta1./+,:=@%-"))
def test_sh_finds_the_same_words(arguments):
    line = f"/usr/bin/printf %s, first {arguments}"
    words = words_of(line, ENVIRON, "/here")
    assert subprocess.check_output(["sh", "-c", line], text=True) == "".join(f"{w}," for w in words[2:])
