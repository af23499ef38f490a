"""IDS, as every command that acts on jobs takes them: ids and ranges, narrowed or replaced by options."""

from __future__ import annotations

from lwj.client import connect
from lwj.errors import LwjError
from lwj.job import queries
from lwj.job.queries import FILTERS, IDS
from lwj.kinds import Integer
from lwj.options import Option

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from lwj.client import Body, Client
    from lwj_cmd.command import Given

OPERANDS = "[IDS...]"
OPTIONS = FILTERS
LAST = "last"
_ID = Option("id", "one job", Integer(1))


def optional(given: Given) -> Body | None:
    """The selection on a command line, if it has one."""
    chosen = given.among(OPTIONS)
    if given.operands:
        if "all" in chosen:
            raise LwjError("--all cannot go with ids; leave out one or the other")
        chosen[IDS.name] = ",".join(map(ids_in, given.operands))
    return chosen or None


def ids_in(word: str, spelt: str = "IDS") -> str:
    """The ids that a word names. `last` is the newest job, with all of its array."""
    parts = word.split(",")
    if LAST in parts:
        word = ",".join(_newest_submission() if part == LAST else part for part in parts)
    try:
        ids: str = IDS.parse(word, spelt)
    except LwjError as error:
        if word[:1].isalpha() and spelt == "IDS":
            raise LwjError(f"{error}; use --name for a name, or --all") from None
        raise _with_array_remedy(error, word) from None
    return ids


def looks_like_ids(word: str) -> bool:
    return not word.replace(LAST, "").strip("0123456789,-_[] ")


def _newest_submission() -> str:
    with connect() as client:
        job = queries.info(client, client.call("job.last", repeatable=True))
    return f"{job['array'] or job['id']}-{job['id']}"


def _with_array_remedy(error: LwjError, word: str) -> LwjError:
    """To Slurm, 7_3 is index 3 of array 7."""
    if "_" in word and word[:1].isdecimal():
        return LwjError(f"{error}; each job of an array has an id of its own, which lwj jobs --all shows")
    return error


def of(given: Given) -> Body:
    """As `optional`, for a command that must be told which jobs."""
    if chosen := optional(given):
        return chosen
    raise LwjError("no jobs given; name ids such as 7 or 1-4,9, or use --all, --name or --state")


def latest_runs(client: Client, chosen: Body) -> Iterator[list[Body]]:
    """The selected jobs' listings, in pages that are not empty.

    As for `lwj wait`, a job that has been run again is left out, unless its id or --all was given.
    """
    wants_every_run = IDS.name in chosen or "all" in chosen
    for page in queries.pages(client, chosen, strict=True):
        if jobs := [job for job in page if wants_every_run or not job["rerun_as"]]:
            yield jobs


def call(given: Given, topic: str, *, repeatable: bool = True, **body: object) -> object:
    """Make a request about the selected jobs. A `repeatable` one does no harm if it is made twice."""
    body["jobs"] = of(given)
    with connect() as client:
        return client.call(topic, body, repeatable=repeatable)


def one_id(word: str, spelt: str = "ID") -> int:
    """Where only one job will do, `last` is the newest."""
    if word == LAST:
        with connect() as client:
            return int(client.call("job.last", repeatable=True))
    try:
        return int(_ID.parse(word, spelt))
    except LwjError as error:
        raise _with_array_remedy(error, word) from None
