"""`flux wreck exclude`."""

import signal

from lwj.client import Client, connect
from lwj.errors import LwjError, quoted
from lwj.idset import IdSet
from lwj.job import queries, states
from lwj.options import Option
from lwj_cmd.command import Given, subcommand
from lwj_cmd.ranks import known
from lwj_cmd.wreck.common import ranks_of, require_scheduler


@subcommand("HOST", Option("kill", "also kill the jobs that run there", letter="k"))
def main(given: Given) -> None:
    """Start no more jobs on a host."""
    with connect() as client:
        require_scheduler(client, "Node exclusion is")
        ranks = ranks_on(client, given.operands[0])
        client.call(
            "resource.drain", {"ranks": str(ranks), "gpu": None, "reason": "excluded"}, repeatable=True
        )
        if given["kill"]:
            started = queries.listings(client, {"state": states.STARTED})
            if ids := IdSet(job["id"] for job in started if any(rank in ranks for rank in ranks_of(job))):
                client.call("job.cancel", {"jobs": {"ids": str(ids)}, "signal": int(signal.SIGKILL)})


def ranks_on(client: Client, host: str) -> IdSet:
    if ranks := IdSet(
        node["rank"]
        for node in known(client)
        if host in (node["host"], node["host"].partition(".")[0], node.get("name"))
    ):
        return ranks
    raise LwjError(f"the instance has no host {quoted(host)}; lwj resources lists them")
