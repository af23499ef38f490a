"""A GPU driver in a process of its own, which has the environment of somebody who can load it.

Run as a program, this prints a line of JSON with the vendor and the GPUs, and then answers a line for each
that it reads.
"""

import json
import select
import subprocess
import sys
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from lwj.errors import LwjError
from lwj.gpus import drivers
from lwj.gpus.device import Gpu
from lwj.gpus.driver_errors import GpuLostError
from lwj.gpus.reading import Reading
from lwj.isolated import python_command

_TIMEOUT_SECONDS = 30


class HelperDriver:
    def __init__(self, environ: Mapping[str, str]) -> None:
        """Raises `LwjError` if there is a driver that fails. With none, `vendor` is None."""
        self._process = subprocess.Popen(
            python_command("lwj.gpus.helper"),
            env=environ,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        try:
            self.vendor, gpus = self._hear()
        except LwjError:
            self.close()
            raise
        self.gpus = [Gpu(*gpu) for gpu in gpus]

    def computing_pids(self, uuid: str) -> list[int]:
        return list(self._ask("computing_pids", uuid))

    def read(self, uuid: str, by_process: bool) -> Reading:
        with suppress(LwjError):
            return Reading.of(self._ask("read", uuid, by_process))
        return Reading()

    def close(self) -> None:
        self._process.kill()
        self._process.poll()

    def _ask(self, *question: object) -> Any:
        assert self._process.stdin
        with suppress(BrokenPipeError):
            self._process.stdin.write(f"{json.dumps(question)}\n".encode())
            self._process.stdin.flush()
        return self._hear()

    def _hear(self) -> Any:
        assert self._process.stdout
        poller = select.poll()
        poller.register(self._process.stdout, select.POLLIN)
        if not (poller.poll(_TIMEOUT_SECONDS * 1000) and (line := self._process.stdout.readline())):
            self.close()
            raise LwjError("the GPU driver has hung or crashed")
        answer = json.loads(line)
        if "error" in answer:
            raise (GpuLostError if answer["is_lost"] else LwjError)(answer["error"])
        return answer["value"]


def _answer(method: str | None, *arguments: object) -> None:
    try:
        if method:
            answer = {"value": getattr(drivers.start(), method)(*arguments)}
        else:
            answer = {"value": (drivers.vendor(), drivers.start().gpus if drivers.vendor() else [])}
    except LwjError as error:
        answer = {"error": str(error), "is_lost": isinstance(error, GpuLostError)}
    print(json.dumps(answer), flush=True)


if __name__ == "__main__":
    _answer(None)
    for line in sys.stdin:
        _answer(*json.loads(line))
