"""What the commands of `lwj slurm` read, and the shapes that they work out."""

import time

import pytest

from lwj.errors import LwjError
from lwj.messages.launch import NodeAllocation
from lwj_broker.executors import step_placing
from lwj_slurm import values
from lwj_slurm.nodes import Node
from lwj_slurm.options import Syntax
from lwj_slurm.submitting import shape, syntax

SYNTAX = Syntax("sbatch", syntax.HONOURED, ignored=syntax.IGNORED, refused=syntax.REFUSED)
NODE = Node({"host": "n", "reason": None, "cores": 8, "mem": 16 << 30, "gpus": [{}] * 4})


def options(line):
    return syntax.merged(SYNTAX.parse_options(line.split()))


def test_options_are_read_as_getopt_long_reads_them():
    line = "-HN2 --job=a --exclusive --nice=3 -c 4 --mem 1G -- -x y"
    given, operands = SYNTAX.parse(line.split())
    assert given == {
        "hold": "",
        "nodes": "2",
        "job-name": "a",
        "exclusive": "",
        "nice": "3",
        "cpus-per-task": "4",
        "mem": "1G",
    }
    assert operands == ["-x", "y"]


@pytest.mark.parametrize(
    ("line", "tasks", "cpus", "gpus", "megabytes"),
    [
        ("", [1], [1], [0], 0),
        ("-n 4 --gres=gpu --mem=512MB", [4], [4], [1], 512),
        ("-n 6 -c 2 --mem-per-cpu 100", [3, 3], [6, 6], [0, 0], 600),
        ("-n 3 --mem-per-cpu 8G", [2, 1], [2, 1], [0, 0], 16384),
        ("--mem=1G --mem-per-cpu=5 -c 2", [1], [2], [0], 10),
        ("-n 9 --tasks-per-node 4", [4, 4, 1], [4, 4, 1], [0, 0, 0], 0),
        ("-N 1-3 -n 12", [6, 6], [6, 6], [0, 0], 0),
        ("-N 3 -n 2", [1, 1], [1, 1], [0, 0], 0),
        ("-G a100:6 --cpus-per-gpu 2 --mem-per-gpu 1G", [1, 1], [6, 6], [3, 3], 3072),
        ("-n 6 --gpus-per-task 1", [3, 3], [3, 3], [3, 3], 0),
        ("-G 4 --gpus-per-task 2", [2], [2], [4], 0),
        ("-G 2 --ntasks-per-gpu 2", [4], [4], [2], 0),
        ("-n 100 -O", [100], [1], [0], 0),
        ("-n 2 --exclusive --mem-per-cpu 1G", [2], [8], [0], 8192),
        ("-n 2 --exclusive=user --mem 0", [2], [2], [0], 0),
    ],
)
def test_shapes(line, tasks, cpus, gpus, megabytes):
    assert shape.of_job(options(line), lambda: [NODE] * 3) == (tasks, cpus, gpus, megabytes)


@pytest.mark.parametrize(
    "line", ["-n 0", "-n ²", "-N 3-1", "--mem 1X", "--mem -1", "-G a:b", "--gres gpu:1:2:3", "-c 99999999"]
)
def test_a_bad_value_is_refused_with_its_option(line):
    with pytest.raises(LwjError, match=r"^--\S+.* takes "):
        shape.of_job(options(line), list)


@pytest.mark.parametrize(
    ("text", "minutes"),
    [("30", 30), ("0:01", 1), ("1:30:00", 90), ("2-1", 2940), ("0-0:5", 5), ("UNLIMITED", 0), ("0", 0)],
)
def test_time_limits_are_whole_minutes(text, minutes):
    assert values.time_limit(text) == 60 * minutes


@pytest.mark.parametrize(
    "text", ["2031-02-03T04:05", "2031-02-03-04:05:00", "02/03/31-04:05", "020331T04:05"]
)
def test_moments(text):
    assert values.moment(text) == time.mktime((2031, 2, 3, 4, 5, 0, 0, 0, -1))


@pytest.mark.parametrize(
    ("text", "clock"), [("midnight", "00:00"), ("teatime", "16:00"), ("1:30 PM", "13:30"), ("0:01", "00:01")]
)
def test_a_time_of_day_to_begin_at_is_the_next(text, clock):
    before = time.time()
    found = values.next_moment(text)
    assert before <= found <= time.time() + 25 * 3600
    assert time.strftime("%H:%M", time.localtime(found)) == clock


@pytest.mark.parametrize("text", ["a", "n[1-3,7],login", "n[098-101]", "n[9-10],m1", "vm,vm", "n[2,1,1]"])
def test_a_list_of_hosts_comes_back_as_it_was(text):
    assert values.show_hosts(values.hosts(text)) == text


@pytest.mark.parametrize("text", ["n[1-", "n[]", "n[3-1]", "n[1-99999999999]", "n[1-999][1-999][1-999]"])
def test_a_bad_or_huge_list_of_hosts_is_refused(text):
    with pytest.raises(ValueError, match="hosts"):
        values.hosts(text)


def test_steps_get_what_others_have_left():
    parent = [NodeAllocation(rank, rank, 1, (2, 3, 4), ((0, 1),)) for rank in (0, 1)]
    part = {"tasks": 2, "cores": 2, "gpus": 1, "nodes": []}
    first = step_placing.place([part], parent, ())
    second = step_placing.place([part], parent, first)
    assert first + second == tuple(NodeAllocation(rank, 0, 2, (2, 3), ((0,), (0,))) for rank in (0, 1))
    assert step_placing.place([part], parent, first + second) is None
    assert step_placing.place([part | {"nodes": [0]}], parent, first) is None
    small = part | {"tasks": 1, "cores": 1}
    assert step_placing.place([small], parent, first) == (NodeAllocation(0, 0, 1, (4,), ((1,),)),)
