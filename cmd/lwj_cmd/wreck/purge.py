"""`flux wreck purge`."""

from collections.abc import Iterable
from itertools import filterfalse, islice

from lwj.client import Body, Client, connect
from lwj.errors import counted
from lwj.kinds import Integer, Text
from lwj.options import Option
from lwj_cmd.command import Given, subcommand
from lwj_cmd.terminal import say, warn
from lwj_cmd.wreck import tables

# The broker serves others between commits.
_JOBS_PER_COMMIT = 500


@subcommand(
    "",
    Option("target_size", "keep the N jobs that ended last", Integer(), letter="t"),
    Option("remove", "remove the others, not only count them", letter="R"),
    Option("max", "remove N jobs at most", Integer(), letter="m"),
    Option("keep", "keep a job if this Lua expression of id is true", Text("LUA"), letter="k"),
    Option("verbose", "name each job", letter="v"),
)
def main(given: Given) -> None:
    """Count the jobs that have ended, or remove the oldest of them."""
    is_chosen = not given.keys().isdisjoint(("target_size", "max", "keep"))
    if given["remove"] and not is_chosen:
        warn(f"{given.prog}: --remove was not told how many jobs to keep, so all stay; add -t N")
    with connect() as client:
        ended = _ended(client)
        lines = [f"{counted(len(ended), 'ended job')} in the KVS"]
        if is_chosen:
            doomed = _doomed(ended, given)
            if given["remove"]:
                _remove(client, doomed)
            verb = "removed" if given["remove"] else "would remove"
            lines += [f"{verb} lwj.{job_id}" for job_id in doomed if given["verbose"]]
            lines.append(f"{verb} {len(doomed)}, leaving {len(ended) - len(doomed)}")
    say("\n".join(lines))


def _ended(client: Client) -> list[int]:
    """Oldest first."""
    epochs = tables.read(client, "lwj-complete")
    numbered = (epoch for epoch, links in epochs.items() if epoch.isdecimal() and isinstance(links, dict))
    return [job_id for epoch in sorted(numbered, key=int) for job_id in _ids(epochs[epoch])]


def _ids(links: Body) -> list[int]:
    return sorted(int(name) for name in links if name.isdecimal())


def _doomed(ended: list[int], given: Given) -> list[int]:
    candidates: Iterable[int] = ended
    if "keep" in given:
        from lwj_lua.expression import predicate

        candidates = filterfalse(predicate(given["keep"]), ended)
    surplus = max(len(ended) - given.get("target_size", 0), 0)
    return list(islice(candidates, min(surplus, given.get("max", surplus))))


def _remove(client: Client, ids: list[int]) -> None:
    for start in range(0, len(ids), _JOBS_PER_COMMIT):
        ops = [("unlink", f"lwj.{job_id}", None) for job_id in ids[start : start + _JOBS_PER_COMMIT]]
        client.call("kvs.commit", {"ops": ops}, repeatable=True)
