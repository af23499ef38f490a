"""The manual's table of limits is true. Those of keys, output and frames are tested with their parts."""

import os
import re
import resource
from contextlib import ExitStack
from pathlib import Path

import pytest

from lwj import limits, units
from lwj.client import connect
from lwj.errors import LwjError

PAGE = Path(__file__).parents[2] / "docs/reference/limits.md"


def test_the_manual_states_each_limit():
    rows = re.findall(r"^\|[^|]+\| ([0-9,]+[KMG]?) \|.*\| `([A-Z_]+)` \|$", PAGE.read_text(), re.MULTILINE)
    stated = {
        name: units.parse_size(size) if size[-1].isalpha() else int(size.replace(",", ""))
        for size, name in rows
    }
    assert stated == {name: value for name, value in vars(limits).items() if name.isupper()}


@pytest.mark.parametrize(
    ("fields", "how", "limit"),
    [
        ({"ntasks": limits.TASKS_PER_JOB + 1}, {}, limits.TASKS_PER_JOB),
        ({"nnodes": 2, "tasks_per_node": limits.TASKS_PER_JOB}, {}, limits.TASKS_PER_JOB),
        ({}, {"array": f"0-{limits.JOBS_PER_ARRAY}"}, limits.JOBS_PER_ARRAY),
        ({"name": "x" * (limits.NAME_CHARACTERS + 1)}, {}, limits.NAME_CHARACTERS),
        ({"cmdline": ["x" * limits.JOB_BYTES]}, {}, units.format_size(limits.JOB_BYTES)),
        ({"environ": {"A": "x" * limits.JOB_BYTES}}, {}, units.format_size(limits.JOB_BYTES)),
        ({}, {"lines": ["true", "x" * limits.JOB_BYTES]}, units.format_size(limits.JOB_BYTES)),
    ],
    ids=["tasks", "tasks on nodes", "array", "name", "command", "environment", "line"],
)
def test_a_job_past_a_limit_is_refused_with_it_and_leaves_nothing(instance, fields, how, limit):
    with connect() as client:
        with pytest.raises(LwjError, match=rf"\b{limit}\b"):
            client.call("job.add", {"fields": {"cmdline": ["true"], **fields}, **how})
        assert client.call("job.counts")["submitted"] == 0


def test_a_client_that_stops_within_a_frame_holds_nobody_up(instance):
    with connect() as stalled, connect() as other:
        os.write(stalled.fileno(), (1 << 20).to_bytes(4) + b"\x93")
        assert other.call("attr.get", {"name": "rank"}) == {"value": "0"}


def test_a_broker_without_descriptors_serves_its_clients_and_later_those_who_waited(start_instance):
    uri = start_instance("--cores", "1")
    with connect(uri) as first, ExitStack() as crowd:
        pid = int(first.call("attr.get", {"name": "broker.pid"})["value"])
        most = max(map(int, os.listdir(f"/proc/{pid}/fd"))) + 20
        resource.prlimit(pid, resource.RLIMIT_NOFILE, (most, most))
        for _ in range(most):
            crowd.enter_context(connect(uri))
        with connect(uri) as last:
            waiting = last.stream("job.counts")
            job = first.call("job.add", {"fields": {"cmdline": ["/bin/sh", "-c", "exit 3"]}})["first"]
            assert first.call("job.wait", {"jobs": {"ids": str(job)}})["exit_code"] == 3
            first.call("kvs.commit", {"ops": [["put", "key", b"1"]]})
            first.call("cron.list")  # Its service has yet to be imported.
            crowd.close()
            assert waiting.finish()["ended"] == 1
