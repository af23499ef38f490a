"""Merging tasks' output into whole, labelled lines."""

from hypothesis import given, settings
from hypothesis import strategies as st

from lwj.output.lines import Lines
from lwj.output.spool import STDOUT


def merged(chunks, *, shared=True, label=False, flush=True):
    out = bytearray()
    lines = Lines(lambda parts: out.extend(b"".join(parts)), shared=shared, label=label)
    for task, data in chunks:
        lines.feed(STDOUT, task, data)
    if flush:
        lines.flush()
    return bytes(out)


@settings(derandomize=True, deadline=None, database=None)
@given(st.lists(st.tuples(st.integers(0, 2), st.text("ab\n", min_size=1).map(str.encode))))
def test_each_task_can_be_read_back_however_its_output_was_cut(chunks):
    chunks += [(task, b"\n") for task in range(3)]
    lines = merged(chunks, label=True).splitlines(keepends=True)
    for task in range(3):
        shown = b"".join(line[3:] for line in lines if line.startswith(b"%d: " % task))
        assert shown == b"".join(data for writer, data in chunks if writer == task)
    assert all(line[1:3] == b": " for line in lines)


def test_an_unfinished_line_waits_until_its_task_closes():
    assert merged([(0, b"a"), (1, b"b\n")], flush=False) == b"b\n"
    assert merged([(0, b"a"), (1, b"b\n"), (0, b"")], flush=False) == b"b\na"


def test_a_lone_task_is_not_held_and_gets_one_label_a_line():
    assert merged([(0, b"a"), (0, b"b\nc")], shared=False, label=True, flush=False) == b"0: ab\n0: c"


def test_last_lines_without_a_newline_are_kept_apart_by_labels_alone():
    assert merged([(0, b"a"), (1, b"b")], label=True) == b"0: a\n1: b"
    assert merged([(0, b"a"), (1, b"b")]) == b"ab"


def test_a_progress_bar_shows_at_once():
    assert merged([(0, b"\r10%"), (0, b"\r20%")], flush=False) == b"\r10%\r20%"


def test_no_more_than_the_bound_is_held(monkeypatch):
    monkeypatch.setattr("lwj.output.lines.MOST_HELD", 4)
    assert merged([(0, b"aaa"), (1, b"bb"), (1, b"b")], flush=False) == b"bbb"
