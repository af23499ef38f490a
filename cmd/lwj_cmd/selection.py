"""IDS, as every command that acts on jobs takes them: ids and ranges, narrowed or replaced by options."""

from __future__ import annotations

from lwj.client import connect
from lwj.errors import LwjError
from lwj.job.queries import FILTERS, IDS
from lwj.kinds import Integer
from lwj.options import Option

TYPE_CHECKING = False
if TYPE_CHECKING:
    from lwj.client import Body
    from lwj_cmd.command import Given

OPERANDS = "[IDS...]"
OPTIONS = FILTERS
_ID = Option("id", "one job", Integer(1))


def optional(given: Given) -> Body | None:
    """The selection on a command line, if it has one."""
    chosen = given.among(OPTIONS)
    if given.operands:
        if "all" in chosen:
            raise LwjError("--all cannot go with ids; leave out one or the other")
        chosen[IDS.name] = ",".join(map(_ids, given.operands))
    return chosen or None


def _ids(word: str) -> str:
    try:
        ids: str = IDS.parse(word, "IDS")
    except LwjError as error:
        if word[:1].isalpha():
            raise LwjError(f"{error}; use --name for a name, or --all") from None
        raise
    return ids


def of(given: Given) -> Body:
    """As `optional`, for a command that must be told which jobs."""
    if chosen := optional(given):
        return chosen
    raise LwjError("no jobs given; name ids such as 7 or 1-4,9, or use --all, --name or --state")


def call(given: Given, topic: str, **body: object) -> None:
    """Make a request about the selected jobs that does no harm if it is made twice."""
    body["jobs"] = of(given)
    with connect() as client:
        client.call(topic, body, repeatable=True)


def one_id(word: str) -> int:
    job_id: int = _ID.parse(word, "ID")
    return job_id
