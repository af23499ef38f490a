"""Which jobs are served PMIx, and when their tasks would wait in vain."""

import pytest

from lwj_shell.mpi import detection
from lwj_shell.mpi.pmix_clients import PmixClients

DESERTED = "task 1 ended while others wait for it in PMI"


@pytest.mark.parametrize(
    ("events", "reasons"),
    [
        ("x0 x1", []),
        ("i0 i1 f1 x1 f0 x0", []),
        ("i0 i1 f0 f1 i0 i1 f1 x1 f0 x0", []),
        ("i0 i1 x1", ["task 1 ended between PMI init and finalize"]),
        ("i0 x1", [DESERTED]),
        ("x1 i0", [DESERTED]),
        ("i0 i1 f0 f1 x1 i0", [DESERTED]),
        ("i2 f2 x2 x1 i0", [DESERTED]),
    ],
)
def test_a_job_is_aborted_only_if_a_task_is_missed(events, reasons):
    aborts = []
    clients = PmixClients(aborts.append)
    methods = {"i": clients.initialized, "f": clients.finalized, "x": clients.exited}
    for kind, task in events.split():
        methods[kind](int(task))
    assert aborts == reasons


@pytest.mark.parametrize(
    ("program", "files", "expected"),
    [
        ("python3.13t", "lib/libmpi.so.40 lib/libpmix.so.2", "{}/lib/libpmix.so.2"),
        ("python", "lib/libmpi.so.40 lib/openmpi/libpmix.so.2", "{}/lib/openmpi/libpmix.so.2"),
        ("Rscript", "lib64/libmpi.so.40", "libpmix.so.2"),
        ("python", "lib/libmpi.so.40 lib/libopen-rte.so.40 lib/libpmix.so.2", None),
        ("python", "lib/libmpi.so.12 lib/libpmix.so.2", None),
        ("sleep", "lib/libmpi.so.40 lib/libpmix.so.2", None),
    ],
)
def test_an_interpreter_gets_the_libpmix_of_its_prefix(tmp_path, program, files, expected):
    for name in files.split():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    found = detection.libpmix_of_interpreter(f"{tmp_path}/bin/{program}")
    assert found == (expected and expected.format(tmp_path))


@pytest.mark.parametrize(
    ("head", "command"),
    [
        (b"#!/opt/v/bin/python\nimport os", "/opt/v/bin/python"),
        (b"#! /usr/bin/env python3\r\n", "python3"),
        (b"#!/usr/bin/env -S A=b python -u\n", "python"),
        (b"#!/usr/bin/env\n", "/usr/bin/env"),
    ],
)
def test_a_script_stands_for_its_interpreter(head, command):
    assert detection.command_of(detection.interpreter_words(head)) == command


def test_the_linker_tells_the_versions_of_open_mpi_apart():
    five = "\tlibmpi.so.40 => /a b/libmpi.so.40 (0x7f00)\n\tlibpmix.so.2 => /a b/libpmix.so.2 (0x7f10)\n"
    four = f"{five}\tlibopen-rte.so.40 => /a b/libopen-rte.so.40 (0x7f20)\n"
    assert detection.libpmix_in_ldd_output(five) == "/a b/libpmix.so.2"
    assert detection.libpmix_in_ldd_output(four) is None
    assert detection.libpmix_in_ldd_output("\tlibmpi.so.40 => not found\n") is None
