"""`lwj join`."""

import time
from typing import Any

from lwj import places, workers
from lwj.errors import LwjError
from lwj.host.allocation import allocation_end
from lwj.instance import INSTANCE_OPTIONS, WORKER_OPTIONS, with_absolute_paths
from lwj.kinds import Duration, Text
from lwj.options import Option
from lwj_cmd.command import MACHINES, Given, command
from lwj_cmd.joining import stdio, supervisor

_HELP = {
    "cores": "cores to offer; may be more than there are",
    "gpus": "GPUs to offer: real ones, or with no driver, declared ones",
    "fake_gpus": "pretend to have N GPUs; tasks reach no real one",
    "mem": "memory to offer",
    "gpu_discovery": "a program that prints the GPUs as JSON",
}
_LETTERS = {"cores": "c", "gpus": "g"}
_FOR_THE_BROKER = (
    *(
        each.replace(help=_HELP[each.name], letter=_LETTERS.get(each.name, ""))
        for each in INSTANCE_OPTIONS
        if each.name in _HELP
    ),
    *WORKER_OPTIONS,
)


@command(
    "FILE",
    *_FOR_THE_BROKER,
    Option(
        "walltime", "leave after so long (default: just before the allocation ends)", Duration(), letter="T"
    ),
    Option(
        "stdio",
        "for lwj workers add --ssh, which wants the folder DIR: speak on stdin and stdout",
        Text("DIR"),
    ),
    section=MACHINES,
    examples={
        "lwj join ~/lab.invitation": "Run the instance's jobs on this machine too",
        "lwj join ~/lab.invitation --gpus 2 --idle-timeout 10m": "Lend it two GPUs while it has work",
    },
)
def main(given: Given) -> int:
    """Serve the instance that wrote the invitation FILE, as a worker.

    The worker offers this host, or its share of the allocation that it is in. It stays until it is stopped,
    idle or out of time. If the link drops, it keeps its jobs running and reconnects.
    """
    if "fake_gpus" in given and given.keys() & {"gpus", "gpu_discovery"}:
        raise LwjError("--fake-gpus stands in for real ones; leave out --gpus and --gpu-discovery")
    if "name" in given:
        workers.check_name(given["name"])
    options = with_absolute_paths(given.among(_FOR_THE_BROKER)) | _end(given)
    if "stdio" in given:
        return stdio.relay(given.operands[0], given["stdio"], options)
    invitation = workers.Invitation.read(given.operands[0])
    identity = [invitation.certificate.hex(), places.allocation() or "", given["name"] or ""]
    folder = supervisor.take_free_folder(" ".join(identity))
    folder.keep(invitation)
    return supervisor.supervise(folder, options)


def _end(given: Given) -> dict[str, Any]:
    ends = [time.time() + given["walltime"]] if given["walltime"] else []
    if end := allocation_end():
        ends.append(end - workers.LEAVE_SECONDS)
    if ends and min(ends) <= time.time():
        raise LwjError(f"the allocation ends within {workers.LEAVE_SECONDS} s; ask for a longer one")
    return {"end": min(ends)} if ends else {}
