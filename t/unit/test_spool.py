"""Writing and reading a spool: its limit, a full disk, and what a crash leaves."""

import os
import resource
import sys
from contextlib import contextmanager

import pytest

from lwj.output import packs, spool
from lwj.output.spool import NOTE, STDERR, STDOUT
from lwj_shell.stdio.spool_writer import SpoolWriter

LIMIT = 1 << 16
LONG = b"too long for a slot" * 100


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


@pytest.mark.parametrize(
    ("before", "disk"),
    [(b"in a slot", 10), (LONG, len(LONG) + 21)],
    ids=["no room to copy the slot", "in a file"],
)
def test_a_full_disk_loses_whole_records_and_leaves_a_mark(path, writer, before, disk):
    writer.append(STDOUT, 0, before)
    with disk_of(disk):
        writer.append(STDOUT, 0, b"does not fit")
        writer.append(STDERR, 0, b"nor this")
    writer.append(STDOUT, 0, b"after")
    assert writer.lost == 20
    assert [data for _, _, data in read_all(path)] == [
        before,
        b"lwj: 20 bytes of output were lost here: File too large\n",
        b"after",
    ]


def test_a_retry_goes_on_after_a_record_that_a_crash_tore(path, writer):
    writer.append(STDOUT, 0, LONG)
    writer.append(STDOUT, 0, b"torn")
    os.truncate(path, writer.size - 1)
    retry = SpoolWriter(path, LIMIT)
    retry.append(STDOUT, 0, b"again")
    retry.close()
    assert read_all(path).text(STDOUT) == LONG + b"again"


@pytest.mark.parametrize("attempts", [False, True])
def test_a_reader_keeps_its_place_as_the_spool_outgrows_its_slot(tmp_path, path, writer, attempts):
    written, records, offset = [], Records(), 0
    for n in range(40):
        written.append((STDOUT, n, os.urandom(50)))
        writer.append(*written[-1])
        if attempts:
            writer.close()
            writer = SpoolWriter(path, LIMIT)
        offset = spool.read(path, offset, sys.maxsize, records)
        assert (records, offset) == (written, spool.size(path))
        assert spool.has_file(path) == (offset > packs.ROOM)
    assert read_all(path) == written


def test_a_crash_between_making_the_file_and_filling_it_loses_nothing(path, writer):
    writer.append(STDOUT, 0, b"first ")
    open(path, "w").close()
    assert read_all(path).text(STDOUT) == b"first "
    writer.append(STDOUT, 0, b"second")
    assert read_all(path).text(STDOUT) == b"first second"


def test_a_record_that_half_fits_on_the_disk_in_its_slot_goes_to_a_file(path, writer):
    writer.append(STDOUT, 0, b"first ")
    with disk_of(os.path.getsize(f"{os.path.dirname(path)}/0-63") + 3):
        writer.append(STDOUT, 0, b"second")
    assert read_all(path).text(STDOUT) == b"first second"


def test_full_slots_share_files_and_do_not_touch_each_other(tmp_path):
    folder = str(tmp_path)
    outputs = {job: os.urandom(packs.ROOM - spool.HEADER.size) for job in range(128, 60, -1)}
    for job, data in outputs.items():
        SpoolWriter(spool.path_of(folder, job), LIMIT).append(STDOUT, 0, data)
    spool.remove(spool.path_of(folder, 100))
    del outputs[100]
    assert set(os.listdir(folder)) == {"0-63", "64-127", "128-191"}
    assert {
        job: read_all(spool.path_of(folder, job)).text(STDOUT) for job in spool.job_ids(folder)
    } == outputs


def test_removing_leaves_nothing(tmp_path, path, writer):
    writer.append(STDOUT, 0, b"secret")
    writer.append(STDOUT, 0, bytes(LIMIT))
    packs.remove_if_empty(path)
    spool.remove(path)
    assert set((tmp_path / "0-63").read_bytes()) == {0}
    packs.remove_if_empty(path)
    spool.remove(path)
    assert list(tmp_path.iterdir()) == []
