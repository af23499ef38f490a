"""The PMI-1 server of one job on one node: bytes in, calls to its host out, no I/O."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Protocol

from lwj.errors import LwjError
from lwj.messages import pmi

MAX_KEYS_PER_TASK = 4096  # A task must not be able to fill the shell's memory.


class PmiHost(Protocol):
    def reply(self, task: int, line: bytes) -> None: ...

    def fence(self, values: dict[str, str]) -> None:
        """All tasks here are in the barrier; call `release` once those of all nodes are."""

    def abort(self, reason: str, exit_code: int | None) -> None:
        """End the whole job."""


class PmiServer:
    def __init__(self, host: PmiHost, kvsname: str, tasks_per_node: Sequence[int], local_size: int) -> None:
        self._host = host
        self._local_size = local_size
        self._constants: dict[str, tuple[str, dict[str, object]]] = {
            "get_maxes": (
                "maxes",
                {"kvsname_max": pmi.MAX_KVSNAME, "keylen_max": pmi.MAX_KEY, "vallen_max": pmi.MAX_VALUE},
            ),
            "get_appnum": ("appnum", {"appnum": 0}),
            "get_universe_size": ("universe_size", {"size": sum(tasks_per_node)}),
            "get_my_kvsname": ("my_kvsname", {"kvsname": kvsname}),
        }
        self._values = {"PMI_process_mapping": pmi.process_mapping(tasks_per_node)}
        self._unshared: dict[str, str] = {}
        self._puts_left = MAX_KEYS_PER_TASK * local_size
        self._unfinished_lines: dict[int, bytes] = {}
        self._initialized: set[int] = set()
        self._in_barrier: list[int] = []
        self._first_to_exit: int | None = None

    def feed(self, task: int, data: bytes) -> None:
        *lines, rest = (self._unfinished_lines.pop(task, b"") + data).split(b"\n")
        if len(rest) > pmi.MAX_LINE:
            lines.append(rest)  # Refused for its length.
        elif rest:
            self._unfinished_lines[task] = rest
        try:
            for line in lines:
                words = pmi.parse_line(line)
                self._serve(task, words)
                if words["cmd"] == "abort":  # Any further lines are the rest of its text.
                    return
        except LwjError as error:
            self._host.abort(f"task {task}: {error}", None)

    def release(self, values: Mapping[str, str]) -> None:
        self._values.update(values)
        waiting, self._in_barrier = self._in_barrier, []
        for task in waiting:
            self._answer(task, "barrier_out")

    def task_exited(self, task: int) -> None:
        if task in self._initialized:
            self._host.abort(f"task {task} ended between PMI init and finalize", None)
            return
        if self._first_to_exit is None:
            self._first_to_exit = task
        self._check_barrier_can_end()

    def _check_barrier_can_end(self) -> None:
        if self._in_barrier and self._first_to_exit is not None:
            self._host.abort(f"task {self._first_to_exit} ended while others wait for it in PMI", None)

    def _answer(self, task: int, cmd: str, rc: int = 0, **words: object) -> None:
        self._host.reply(task, pmi.format_line(cmd, rc=rc, **words))

    def _serve(self, task: int, words: dict[str, str]) -> None:
        match words:
            case {"cmd": "init", "pmi_version": "1"}:
                self._initialized.add(task)
                self._answer(task, "response_to_init", pmi_version=1, pmi_subversion=1)
            case {"cmd": "init"}:  # The client may try again with the version that we name.
                self._answer(task, "response_to_init", -1, pmi_version=1, pmi_subversion=1)
            case {"cmd": cmd} if cmd in self._constants:
                answer, constants = self._constants[cmd]
                self._answer(task, answer, 0, **constants)
            case {"cmd": "put", "key": key, "value": value}:
                self._put(task, key, value)
            case {"cmd": "get", "key": key} if key in self._values:
                self._answer(task, "get_result", value=self._values[key])
            case {"cmd": "get", "key": _}:
                self._answer(task, "get_result", -1, msg="no_such_key")
            case {"cmd": "barrier_in"} if task not in self._in_barrier:
                self._enter_barrier(task)
            case {"cmd": "finalize"}:
                self._initialized.discard(task)
                self._answer(task, "finalize_ack")
            case {"cmd": "abort"}:
                code = _exit_code(words.get("exitcode", ""))
                self._host.abort(f"task {task} aborted the job with code {code}", code)
            case _:
                raise LwjError(f"unsupported or incomplete PMI request {words['cmd'][:80]!r}")

    def _put(self, task: int, key: str, value: str) -> None:
        if len(key) > pmi.MAX_KEY or len(value) > pmi.MAX_VALUE or not self._puts_left:
            self._answer(task, "put_result", -1, msg="over_the_limit")
            return
        self._puts_left -= 1
        self._values[key] = self._unshared[key] = value
        self._answer(task, "put_result")

    def _enter_barrier(self, task: int) -> None:
        self._in_barrier.append(task)
        if len(self._in_barrier) == self._local_size:
            unshared, self._unshared = self._unshared, {}
            self._host.fence(unshared)
        else:
            self._check_barrier_can_end()


def _exit_code(text: str) -> int:
    try:
        return pmi.exit_code_of_abort(int(text))
    except ValueError:
        return 1
