"""Asking a broker about jobs, as every client does it.

A *selection* maps the names of `CRITERIA` to their values. A job is selected if it meets them all.
"""

from __future__ import annotations

from lwj.client import DisconnectedError
from lwj.job import outcome, states
from lwj.kinds import Choice, Ids, Text, Words
from lwj.options import Option, under

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator

    from lwj.client import Body, Client


class _States(Words):
    def __init__(self) -> None:
        super().__init__("STATE,...", empty=False)
        self._one = Choice(*dict.fromkeys(states.ALL + outcome.ALL))
        self.wants, self.choices = self._one.wants, self._one.choices

    def parse(self, text: str) -> list[str]:
        return self.check(text.split(","))

    def check(self, value: object) -> list[str]:
        return list(map(self._one.check, super().check(value)))


IDS = Option("ids", "only these jobs", Ids())
FILTERS = under(
    "Selecting jobs",
    Option("all", "every job that this applies to", letter="a"),
    Option("name", "only jobs with this name", Text("NAME"), letter="J", mistakes=("job-name", "n")),
    Option("state", "only jobs with these states or outcomes", _States(), mistakes=("states", "filter", "t")),
    Option("failed", "only jobs that have ended and did not succeed"),
)
_HAS_RUN = Option("has_run", "only jobs that have had an attempt")
CRITERIA = {option.name: option for option in (IDS, *FILTERS, _HAS_RUN)}


def info(client: Client, job_id: int) -> Body:
    """One job's listing."""
    listing: Body = client.call("job.info", {"id": job_id}, repeatable=True)
    return listing


def listings(client: Client, selection: Body, *, strict: bool = False) -> Iterator[Body]:
    """As `pages`, a job at a time."""
    for page in pages(client, selection, strict=strict):
        yield from page


def pages(client: Client, selection: Body, *, strict: bool = False) -> Iterator[list[Body]]:
    """The selected jobs' listings in id order. There is at least one page, which may be empty.

    With `strict`, an id or a name that no job has is refused.
    """
    after = 0
    while after is not None:
        body = {"jobs": selection, "after": after, "strict": strict and not after}
        page = client.call("job.list", body, repeatable=True)
        yield page["jobs"]
        after = page["next"]


def wait(client: Client, selection: Body, on_progress: Callable[[Body], object] | None = None) -> Body:
    """Wait, through restarts of the broker, until the selected jobs have ended.

    Progress has the counts `total`, `ended` and `failed`. The result has those, the highest `exit_code`,
    and the listings of the first few `failures`. Under `code_changed` it may list one job that has that.
    """
    while True:
        stream = client.stream("job.wait", {"jobs": selection, "progress": on_progress is not None})
        try:
            for progress in stream:
                if on_progress:
                    on_progress(progress)
            break
        except DisconnectedError:
            client.reconnect()
    result: Body = stream.reply
    return result


def mark_seen(client: Client, result: Body) -> None:
    """Leave the jobs of this result out of the next wait for `all`. A wait that is cut short must not."""
    if through := result.pop("through", None):
        client.call("job.seen", {"through": through}, repeatable=True)
