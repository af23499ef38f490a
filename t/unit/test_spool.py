"""Writing and reading a spool: its limit, a full disk, and what a crash leaves."""

import os
import resource
import sys
from contextlib import contextmanager

import pytest

from lwj.output import spool
from lwj.output.spool import NOTE, STDERR, STDOUT
from lwj_shell.stdio.spool_writer import SpoolWriter

LIMIT = 1 << 16


class Records(list, spool.Sink):
    def write(self, kind, task, data):
        self.append((kind, task, data))

    def text(self, wanted):
        return b"".join(data for kind, _, data in self if kind == wanted)


@pytest.fixture
def path(tmp_path):
    return spool.path_of(str(tmp_path), 7)


@pytest.fixture
def writer(path):
    writer = SpoolWriter(path, LIMIT)
    yield writer
    writer.close()


def read_all(path):
    records = Records()
    assert spool.read(path, 0, sys.maxsize, records) == spool.size(path)
    return records


@contextmanager
def disk_of(size):
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def test_a_missing_spool_is_empty(path):
    assert read_all(path) == []


def test_a_reader_can_stop_and_resume_at_every_record(path, writer):
    written = [(STDOUT + n % 2, n, os.urandom(n * 13)) for n in range(90)]
    for record in written:
        writer.append(*record)
    records, offset = Records(), 0
    for count in range(1, len(written) + 1):
        offset = spool.read(path, offset, offset + 1, records)
        assert records == written[:count]


def test_head_and_tail_are_kept_with_one_mark_between(path, writer):
    data = os.urandom(10 * LIMIT)
    writer.append(STDOUT, 0, data)
    writer.trim(sys.maxsize)
    records = read_all(path)
    (gap,) = [index for index, record in enumerate(records) if record[0] == NOTE]
    head, tail = Records(records[:gap]).text(STDOUT), Records(records[gap:]).text(STDOUT)
    assert data.startswith(head) and data.endswith(tail)
    assert len(head) == LIMIT // 4
    assert LIMIT // 2 < len(tail) <= LIMIT * 3 // 4


def test_what_a_reader_needs_is_kept(path, writer):
    writer.append(STDOUT, 0, bytes(10 * LIMIT))
    writer.trim(0)
    assert writer.over_limit
    assert read_all(path).text(STDOUT) == bytes(10 * LIMIT)


def test_a_full_disk_loses_whole_records_and_leaves_a_mark(path, writer):
    writer.append(STDOUT, 0, b"before")
    with disk_of(writer.size + 12):
        writer.append(STDOUT, 0, b"does not fit")
        writer.append(STDERR, 0, b"nor this")
    writer.append(STDOUT, 0, b"after")
    assert writer.lost == 20
    assert [data for _, _, data in read_all(path)] == [
        b"before",
        b"lwj: 20 bytes of output were lost here: File too large\n",
        b"after",
    ]


def test_a_retry_goes_on_after_a_record_that_a_crash_tore(path, writer):
    writer.append(STDOUT, 0, b"whole ")
    writer.append(STDOUT, 0, b"torn")
    os.truncate(path, writer.size - 1)
    retry = SpoolWriter(path, LIMIT)
    retry.append(STDOUT, 0, b"again")
    retry.close()
    assert read_all(path).text(STDOUT) == b"whole again"


def test_removing_leaves_nothing(tmp_path, path, writer):
    writer.append(STDOUT, 0, bytes(LIMIT))
    spool.remove(path)
    spool.remove(path)
    assert list(tmp_path.iterdir()) == []
