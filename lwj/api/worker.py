"""The task of an `Executor`'s job: fetch the call, make it, and leave its outcome in the job's record."""

import errno
import os
import pickle
import sys
import traceback

from lwj.client import Client, connect
from lwj.errors import LwjError

INBOX = "lwj-calls"

# A pickled result, or a pickled exception and its traceback.
Outcome = tuple[bytes, str | None]


def outcomes_key(job_id: int | str) -> str:
    return f"lwj.{job_id}.outcomes"


def read_outcomes(client: Client, job_id: int) -> list[Outcome]:
    """Task 0's outcome, if it left one, and the exceptions of the others, in task order."""
    try:
        entries = client.call("kvs.lookup", {"key": outcomes_key(job_id)}, repeatable=True)["entry"]
    except LwjError as error:
        if error.errno != errno.ENOENT:
            raise
        return []
    return [pickle.loads(entries[task]) for task in sorted(entries, key=int)]


def main(key: str) -> int:
    import cloudpickle

    task = os.environ["FLUX_TASK_RANK"]
    own_key = f"{outcomes_key(os.environ['FLUX_JOB_ID'])}.{task}"
    client = connect()

    def leave(packed: bytes, trace: str | None) -> None:
        client.call("kvs.commit", {"ops": [("put", own_key, pickle.dumps((packed, trace)))]}, repeatable=True)

    # An earlier attempt's exception must not pass for this one's.
    client.call("kvs.commit", {"ops": [("unlink", own_key, None)]}, repeatable=True)
    path, call = pickle.loads(client.call("kvs.lookup", {"key": key}, repeatable=True)["entry"])
    sys.path[:] = [os.getcwd(), *sys.path] if path is None else path
    try:
        function, args, kwargs = pickle.loads(call)
        result = function(*args, **kwargs)
        if task == "0":
            leave(cloudpickle.dumps(result), None)
    except BaseException as error:
        traceback.print_exc()
        try:
            packed = cloudpickle.dumps(error)
        except Exception:
            packed = b""
        leave(packed, traceback.format_exc())
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))
