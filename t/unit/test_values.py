"""Sizes, durations, id sets and the kinds of option value, as tables of cases."""

import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lwj import units
from lwj.errors import LwjError
from lwj.idset import LARGEST_ID, IdSet
from lwj.kinds import Amount, Choice, Duration, Ids, Integer, Json, Size, Switch, Text, TextTable, Words
from lwj.options import Option

CORES = Amount("cores", least=0.001)
GPUS = Amount("GPUs", least=0, whole_above_one=True)


def cases(*table):
    return [(kind, case) for kind, *each in table for case in each]


@pytest.mark.parametrize(
    ("kind", "case"),
    cases(
        (Size(), ("512B", 512), ("1k", 1024), ("4G", 4 << 30), ("4gb", 4 << 30), ("4 GiB", 4 << 30)),
        (Size(), ("1.5M", 3 << 19), (".5K", 512), ("0.001K", 2), ("2T", 2 << 40)),
        (Size("auto", least=0), ("0", 0), ("auto", "auto")),
        (Duration(), ("90", 90), ("0.25s", 0.25), ("1.5m", 90), ("2H", 7200), ("1d", 86400), ("0", 0)),
        (Duration(whole=True), ("0.1", 1), ("2", 2)),
        (Integer(-5, 5), ("-5", -5), ("+5", 5), ("003", 3)),
        (CORES, ("4", 4), ("0.25", 0.25), ("0.3339", 0.333), ("1.001", 1.001)),
        (GPUS, ("0", 0), ("0.5", 0.5), ("2.0", 2)),
        (Ids(), ("7", "7"), ("3,1-2, 9", "1-3,9"), ("[0-3]", "0-3"), ("1-5,2-3", "1-5")),
        (Text(), ("a b", "a b"), ("\udcff", "\udcff")),
        (Choice("on", "off"), ("off", "off")),
        (Words(), ("a b", ["a b"])),
    ),
)
def test_what_people_type_is_read_exactly(kind, case):
    text, value = case
    parsed = Option("it", "", kind).parse(text)
    assert (parsed, type(parsed)) == (value, type(value))


@pytest.mark.parametrize(
    ("kind", "text"),
    cases(
        (Size(), "", "4", "0", "G", "-1G", "4X", "4BB", "4iB", "1e3K", "1,5G", "1.2.3G", "99999P", "auto"),
        (Duration(), "", "s", "-1", "5x", "1e3", "inf", "nan", "9" * 400, "\u0663"),
        (Duration(), "1h30", "30m1h", "1h1h", "hm", ":", "1:", "1:2:3:4", "1-2:3:4:5", "1-2-3", "1.5:00"),
        (Integer(1, 9), "", "0", "10", "1.0", "0_1", "0x1", "\u0663", "9" * 5000),
        (CORES, "0", "0.0001", "-1", "1/2", "nan", "9999999"),
        (GPUS, "1.5", "0.0001"),
        (Ids(), "", "[]", "5-1", "1-", "-1", "1,,2", "1-2-3", "a", "[1", str(LARGEST_ID + 1)),
        (Text(), "", "a\0b", "\ud800"),
        (Choice("on", "off"), "", "ON"),
    ),
    ids=lambda value: ascii(value)[:20] if isinstance(value, str) else type(value).__name__,
)
def test_other_text_is_refused_with_the_flag_and_what_it_takes(kind, text):
    with pytest.raises(LwjError) as refusal:
        Option("it", "", kind).parse(text)
    assert str(refusal.value).startswith(f"--it takes {kind.wants}, not '")


@pytest.mark.parametrize(
    ("kind", "value"),
    cases(
        (Switch(), 1, "true", None),
        (Integer(), True, 1.0, "1", -1),
        (CORES, True, "1", math.nan, math.inf),
        (Size(), 1.5, True, 0),
        (Duration(), True, -1, math.nan, None),
        (Ids(), [], [-1], ["1"], 1.0),
        (Words(empty=False), [], "word", [1], ["a\0"]),
        (TextTable(), [], {"A": 1}, {1: "a"}, {"": "a"}, {"A=B": "c"}, {"A": "\0"}),
        (Json("array"), {}, "[]"),
    ),
)
def test_a_program_must_send_the_right_type(kind, value):
    with pytest.raises(LwjError, match=r"^it takes "):
        Option("it", "", kind).check(value)


@pytest.mark.parametrize(
    ("text", "seconds"),
    [
        *(("1h30m", 5400), ("2m05s", 125), ("1D02H", 93600), ("30:00", 1800), ("1:30:00", 5400)),
        *(("48:00:00", 172800), ("1-2", 93600), ("1-2:30", 95400), ("1-02:30:05", 95405)),
    ],
)
def test_a_time_may_have_several_units_or_one_of_slurms_forms(text, seconds):
    assert Duration().parse(text) == seconds


@pytest.mark.parametrize(
    ("size", "text"), [(0, "0B"), (1023, "1023B"), (1024, "1K"), (1536, "1.5K"), (80 << 30, "80G")]
)
def test_sizes_are_shown_so_that_they_can_be_typed(size, text):
    assert units.format_size(size) == text
    assert units.parse_size(text) == size


@pytest.mark.parametrize(
    ("seconds", "text"),
    [(0, "0s"), (0.44, "0.4s"), (59.9, "59s"), (125, "2m05s"), (12000, "3h20m"), (93600, "1d02h")],
)
def test_durations_are_shown_briefly(seconds, text):
    assert units.format_duration(seconds) == text


IDS = st.sets(st.integers(0, 40) | st.integers(0, LARGEST_ID))


@given(IDS, IDS)
def test_an_id_set_round_trips_and_agrees_with_a_set(some, others):
    ids = IdSet(some)
    assert IdSet.parse(str(ids)) == IdSet.parse(ids.bracketed()) == ids
    assert (list(ids), len(ids)) == (sorted(some), len(some))
    assert {each for each in others if each in ids} == some & others
    assert ids | IdSet(others) == IdSet(some | others)


@given(st.text("0123456789-,[] x", max_size=12))
def test_any_text_is_an_id_set_or_a_value_error(text):
    try:
        ids = IdSet.parse(text)
    except ValueError:
        return
    assert IdSet.parse(str(ids)) == ids


@given(st.sets(st.integers(0, 30)), st.sets(st.integers(0, 30)))
def test_id_sets_subtract_as_sets_do(some, others):
    assert IdSet(some) - IdSet(others) == IdSet(some - others)
