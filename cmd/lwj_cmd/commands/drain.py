"""`lwj drain`."""

from lwj.client import connect
from lwj.kinds import Text
from lwj.options import Option
from lwj_cmd.command import MACHINES, Given, command

GPU = Option("gpu", "only this GPU, as lwj resources names it", Text("NAME"))
REASON = Option(
    "reason", "why, for lwj resources and for jobs that wait", Text("TEXT"), default="by its user"
)


@command(
    "[RANKS]",
    GPU,
    REASON,
    section=MACHINES,
    place=3,
    examples={
        "lwj drain --gpu 1 --reason 'runs hot'": "Keep new jobs off GPU 1",
        "lwj drain 2-3": "Keep them off ranks 2 and 3",
        "lwj drain box --gpu 1": "Keep them off GPU 1 of the worker box",
    },
)
def main(given: Given) -> None:
    """Start no more jobs on some ranks, or on one GPU.

    Jobs that run there carry on. With --gpu, an instance of one rank needs no RANKS.
    RANKS may name workers. A worker stays drained whenever it joins under that name.
    """
    with connect() as client:
        client.call("resource.drain", {**target(given), "reason": given["reason"]}, repeatable=True)


def target(given: Given) -> dict[str, str | None]:
    return {"ranks": given.operands[0] if given.operands else None, "gpu": given["gpu"]}
