"""The parser of command lines."""

import pytest

from lwj import options
from lwj.errors import LwjError
from lwj.kinds import Ids, Integer, Text, Words
from lwj.options import Option

OPTIONS = (
    Option("ntasks", "tasks", Integer(1), letter="n", mistakes=("np",)),
    Option("label_io", "label lines", letter="l", aliases=("labelio",)),
    Option("name", "a name", Text("NAME", empty=True)),
    Option("after", "parents", Ids()),
    Option("set", "a word", Words(), letter="S"),
)


@pytest.mark.parametrize(
    ("line", "values", "operands"),
    [
        ("-n 2 a", {"ntasks": 2}, "a"),
        ("-n2", {"ntasks": 2}, ""),
        ("--ntasks=2 --ntasks 3", {"ntasks": 3}, ""),
        ("-ln2", {"label_io": True, "ntasks": 2}, ""),
        ("--labelio", {"label_io": True}, ""),
        ("--name= a", {"name": ""}, "a"),
        ("--name -l", {"name": "-l"}, ""),
        ("--name=a=b", {"name": "a=b"}, ""),
        ("--after 3 --after 1-2", {"after": "1-3"}, ""),
        ("-Sa -S b", {"set": ["a", "b"]}, ""),
        ("ls -l --bogus", {}, "ls -l --bogus"),
        ("-l -- -n --", {"label_io": True}, "-n --"),
        ("- -l", {}, "- -l"),
    ],
)
def test_options_end_at_the_first_operand(line, values, operands):
    assert options.parse(OPTIONS, line.split()) == (values, operands.split())


def test_or_may_stand_between_operands():
    words = ["a", "-n2", "b", "--", "-l"]
    assert options.parse(OPTIONS, words, interleaved=True) == ({"ntasks": 2}, ["a", "b", "-l"])


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("-n", "-n needs a whole number of at least 1"),
        ("-n0", "-n takes a whole number of at least 1, not '0'"),
        ("--label-io=yes", "--label-io takes no value, but got 'yes'; leave it out"),
        ("--ntask 2", "unknown option '--ntask'; did you mean --ntasks?"),
        ("--aftre 2", "unknown option '--aftre'; did you mean --after?"),
        ("--np 2", "unknown option '--np'; use -n, --ntasks N (tasks)"),
        ("-lx", "unknown option '-x'; --help lists the options"),
        ("--\x1b[2J", "unknown option '--\\x1b[2J'; --help lists the options"),
    ],
)
def test_a_mistake_is_quoted_with_its_remedy(line, message):
    with pytest.raises(LwjError) as refusal:
        options.parse(OPTIONS, line.split())
    assert str(refusal.value) == message


def test_help_lists_each_option_in_columns():
    assert options.describe(OPTIONS[:3]).splitlines() == [
        "  -n, --ntasks N              tasks",
        "  -l, --label-io              label lines",
        "      --name NAME             a name",
    ]
