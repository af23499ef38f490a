"""The task of an `Executor`'s job: `worker.py CALLER MODE` makes the calls that its caller sends.

With the mode `once`, the job stands for its call, and so fails if that raises. A reply holds the result and
None, or the pickled exception and its traceback.
"""

import io
import os
import sys
import traceback
from contextlib import suppress

from lwj.api.calls import connection, pickling
from lwj.api.calls.connection import Message, SocketStream, Stream, Task
from lwj.api.calls.script import main_module


def main(caller: str, mode: str) -> int | str:
    task = Task.of_this_process()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(line_buffering=True)
    has_failed = False
    try:
        stream = _reach(caller, task)
        while message := list(connection.receive(stream)):
            reply, trace = _call(message, wants_result=task.rank == 0)
            if has_failed := bool(trace and mode == "once"):
                print(trace, end="", file=sys.stderr)
            connection.send(stream, reply)
            del reply  # An idle worker must not hold gigabytes.
    except (EOFError, OSError):
        return "lwj: the program that submitted this job has gone"
    stream.close()
    return int(has_failed)


def _reach(caller: str, task: Task) -> Stream:
    if stream := SocketStream.dial(caller):
        connection.send(stream, [str(task).encode()])
        return stream
    from lwj.api.calls.tunnel import Tunnel

    return Tunnel(os.environ["FLUX_URI"], caller, task, first_number=0)


def _call(message: list[connection.Buffer], *, wants_result: bool) -> tuple[Message, str | None]:
    try:
        try:
            function, args, kwargs = pickling.load(message)
        finally:
            message.clear()
            main_module.restore_own()
        result = function(*args, **kwargs)
        return pickling.ReplyPickler().message((result if wants_result else None, None)), None
    except BaseException as error:
        trace, packed = traceback.format_exc(), []
        with suppress(Exception):
            packed = list(map(bytes, pickling.ReplyPickler().message(error)))
        return pickling.ReplyPickler().message((packed, trace)), trace


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
