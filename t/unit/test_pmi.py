"""The PMI-1 line codec and server."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lwj.errors import LwjError
from lwj.messages import pmi
from lwj_shell.mpi.server import MAX_KEYS_PER_TASK, PmiServer

INIT = b"cmd=init pmi_version=1 pmi_subversion=1\n"


class Host:
    def __init__(self, local_size=2):
        self.replies, self.fences, self.aborts = [], [], []
        self.server = PmiServer(self, "lwj.7", [local_size, 1], local_size)

    def reply(self, task, line):
        self.replies.append((task, pmi.parse_line(line)))

    def fence(self, values):
        self.fences.append(values)

    def abort(self, reason, exit_code):
        self.aborts.append((reason, exit_code))

    def ask(self, line, task=0):
        self.server.feed(task, line)
        return self.replies.pop()[1]


def test_a_value_runs_to_the_end_of_the_line():
    line = pmi.format_line("put", key="k", value="a value=b \udcff ")
    assert pmi.parse_line(line) == {"cmd": "put", "key": "k", "value": "a value=b \udcff "}


@pytest.mark.parametrize("line", [b"", b"hello", b"key=k", b"cmd=get k", b"cmd=x =y", b"cmd=" + b"x" * 5000])
def test_malformed_lines_are_refused(line):
    with pytest.raises(LwjError, match="malformed PMI line"):
        pmi.parse_line(line)


def test_the_process_mapping_joins_like_nodes_and_is_empty_when_too_long():
    assert pmi.process_mapping([3, 3, 2]) == "(vector,(0,2,3),(2,1,2))"
    assert pmi.process_mapping([1, 2] * 500) == ""


def test_the_server_describes_the_job():
    host = Host()
    assert host.ask(b"cmd=init pmi_version=2 pmi_subversion=0\n")["rc"] == "-1"
    assert host.ask(INIT)["rc"] == "0"
    assert host.ask(b"cmd=get_universe_size\n")["size"] == "3"
    assert host.ask(b"cmd=get_my_kvsname\n")["kvsname"] == "lwj.7"
    assert host.ask(b"cmd=get key=PMI_process_mapping\n")["value"] == "(vector,(0,1,2),(1,1,1))"
    assert host.ask(b"cmd=get key=missing\n")["rc"] == "-1"


def test_a_barrier_trades_each_put_once():
    host = Host()
    host.server.feed(0, b"cmd=put key=a val")
    host.ask(b"ue=1\ncmd=barrier_in\n")
    assert not host.fences
    host.server.feed(1, b"cmd=barrier_in\n")
    assert (host.fences, host.replies) == ([{"a": "1"}], [])
    host.server.release({"a": "1", "b": "2"})
    assert [(task, words["cmd"]) for task, words in host.replies] == [(0, "barrier_out"), (1, "barrier_out")]
    assert host.ask(b"cmd=get key=b\n")["value"] == "2"
    for task in (0, 1):
        host.server.feed(task, b"cmd=barrier_in\n")
    assert host.fences[1] == {}


def test_puts_are_bounded():
    host = Host(1)
    assert host.ask(b"cmd=put key=k value=" + b"v" * 1025 + b"\n")["rc"] == "-1"
    codes = [host.ask(b"cmd=put key=%d value=v\n" % n)["rc"] for n in range(MAX_KEYS_PER_TASK + 1)]
    assert codes == ["0"] * MAX_KEYS_PER_TASK + ["-1"]


@pytest.mark.parametrize(
    ("words", "code"), [(b" exitcode=7", 7), (b" exitcode=-1", 255), (b" exitcode=0", 1), (b"", 1)]
)
def test_an_abort_is_never_a_success(words, code):
    host = Host()
    host.server.feed(1, b"cmd=abort" + words + b"\n")
    assert host.aborts == [(f"task 1 aborted the job with code {code}", code)]


@pytest.mark.parametrize("key", [b"message", b"error_msg"])
@pytest.mark.parametrize(
    "text", [b"", b"two words", b"a exitcode=1 value=b", b"a stack:\nof calls", b"x " * 5000]
)
def test_an_abort_keeps_its_code_whatever_its_text(key, text):
    host = Host()
    host.server.feed(1, b"cmd=abort exitcode=42 %s=%s\n" % (key, text))
    assert host.aborts == [("task 1 aborted the job with code 42", 42)]


def test_a_task_may_end_only_after_finalize():
    host = Host()
    host.ask(INIT, 0), host.ask(INIT, 1), host.ask(b"cmd=finalize\n", 0)
    host.server.task_exited(0)
    assert not host.aborts
    host.server.task_exited(1)
    assert host.aborts == [("task 1 ended between PMI init and finalize", None)]


@pytest.mark.parametrize("exits_first", [True, False])
def test_a_barrier_that_can_never_end_aborts_the_job(exits_first):
    host = Host()
    steps = [lambda: host.server.task_exited(1), lambda: host.server.feed(0, b"cmd=barrier_in\n")]
    for step in steps if exits_first else reversed(steps):
        step()
    assert host.aborts == [("task 1 ended while others wait for it in PMI", None)]


def test_a_line_without_end_is_not_buffered_for_ever():
    host = Host()
    for _ in range(5):
        host.server.feed(0, b"x" * 1000)
    assert "malformed PMI line 'xxx" in host.aborts[0][0]


PIECES = [
    b"cmd=",
    b"init",
    b"put",
    b"get",
    b"abort",
    b"barrier_in",
    b" key=",
    b" value=",
    b" exitcode=",
    b"\n",
]


@settings(derandomize=True, deadline=None, database=None)
@given(st.lists(st.lists(st.sampled_from(PIECES) | st.binary()).map(b"".join)))
def test_random_bytes_give_an_answer_or_a_reason_of_one_line(chunks):
    host = Host()
    for number, chunk in enumerate(chunks):
        host.server.feed(number % 2, chunk)
    assert all(reason.isprintable() and len(reason) < 1000 for reason, _ in host.aborts)
    assert all("rc" in words for _, words in host.replies)
