"""What was typed runs as it was meant, or is refused."""

import os

import pytest

from lwj.errors import LwjError
from lwj.job import typos
from lwj_cmd import command_list


def commands_in(tmp_path, text):
    (tmp_path / "list").write_text(text)
    return command_list.read(str(tmp_path / "list"))


@pytest.mark.parametrize(
    ("text", "commands"),
    [
        ("a \\\n  b\n\n  c", ["a \\\n  b", "c"]),
        ("a \\\\\nb\n", ["a \\\\", "b"]),
        ("# a \\\nb\n \t\n  # c \\ \n", ["b"]),
        ("\\ls a\\ b\n", ["\\ls a\\ b"]),
    ],
)
def test_a_backslash_continues_a_line_as_in_sh(tmp_path, text, commands):
    assert commands_in(tmp_path, text) == commands


def test_a_long_list_is_never_cut_inside_a_command(tmp_path):
    commands = [f"fit {number} \\\n  --rate 3 \\\n  --data x" for number in range(100_000)]
    assert commands_in(tmp_path, "\n".join(commands)) == commands
    with pytest.raises(LwjError, match="line 300000: it ends in a backslash"):
        commands_in(tmp_path, "\n".join(commands) + " \\")


@pytest.mark.parametrize("end", ["\\", "\\\n", "\\\n\nc", "\\\n  # c \\\n  d", "\\ \nc", "\\\\\\\n"])
def test_half_a_command_is_refused(tmp_path, end):
    with pytest.raises(LwjError, match=r"line 3: .*backslash"):
        commands_in(tmp_path, f"\na \\\nb {end}")


@pytest.mark.parametrize(
    "word",
    ["{{idx}}", "{{i}}", "{{INDEX}}", "{{ index }}", "{{inedx}}", "{{array_index}}", "{{id}}",
     "{{index}", "{index}}"],
)  # fmt: skip
def test_a_near_miss_is_refused_in_an_arrays_command(word):
    request = {"cmdline": ["fit", "{{index}}", f"--seed={word}"]}
    typos.check(request)
    with pytest.raises(LwjError, match=r"write \{\{index\}\}"):
        typos.check(request, is_array=True)


@pytest.mark.parametrize(
    "command",
    ["fit {{index}}", "docker ps --format {{.ID}}", "echo {{index .Names 0}}", "render {{name}} {{indent}}",
     'fit {"a":{"b":{{index}}}}', "fit --out {index}.png", "lwj start lwj submit -O {{id}} true"],
)  # fmt: skip
def test_other_braces_are_the_programs(command):
    assert typos.check({"cmdline": command.split()}, is_array=True) is None


@pytest.mark.parametrize(
    ("script", "is_refused"),
    [
        (b"#!/bin/bash\n# train\n\n#SBATCH -G 1\ntrue\n", True),
        (b"\xef\xbb\xbf#!/bin/bash\r\n#BSUB -n 2\r\n", True),
        (b"#!/bin/bash\n##SBATCH -G 1\n# SBATCH is not used\n", False),
        (b"#!/bin/bash\nsbatch <<END\n#SBATCH -G 1\nEND\n", False),
    ],
)
def test_only_lines_that_a_batch_system_would_read_count(tmp_path, script, is_refused):
    (tmp_path / "job").write_bytes(script)
    for request, lines in [
        ({"cmdline": ["./job"], "cwd": str(tmp_path)}, []),
        ({"cmdline": ["job"], "environ": {"PATH": f"/absent:{tmp_path}"}}, []),
        ({"cwd": str(tmp_path)}, ["true", " ./job 1"]),
    ]:
        if is_refused:
            with pytest.raises(LwjError, match="lines, which lwj does not read"):
                typos.check(request, lines=lines)
        else:
            typos.check(request, lines=lines)


def test_a_program_that_is_a_fifo_is_not_opened(tmp_path):
    os.mkfifo(tmp_path / "fifo")
    assert typos.check({"cmdline": [str(tmp_path / "fifo")]}) is None
