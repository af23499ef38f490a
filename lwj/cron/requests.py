"""What the clients of the cron jobs' service share."""

from collections.abc import Iterator
from typing import Any

from lwj.client import Client
from lwj.job.submitter import settings_files


def define(
    client: Client,
    definition: dict[str, Any],
    *,
    only_check: bool = False,
    replace: bool = True,
    as_chronos: bool = False,
) -> str | None:
    """Returns a warning, if there is one.

    `only_check` changes nothing, and leaves it open whether the parents exist. Without `replace`, a cron job
    of that name must have the same definition. `as_chronos` replaces even such a one, counters included.
    """
    how = {"only_check": only_check, "replace": replace, "as_chronos": as_chronos}
    warning: str | None = client.call(
        "cron.define", {"definition": definition, **how, **settings_files(client.uri)}
    )
    return warning


def listed(client: Client, *, history: bool = False) -> Iterator[dict[str, Any]]:
    """Every cron job, by name. They come a page at a time, so that the broker serves others between."""
    after = ""
    while page := client.call("cron.list", {"after": after, "history": history}, repeatable=True):
        yield from page
        after = page[-1]["name"]


def named(client: Client, name: str) -> dict[str, Any]:
    """One cron job, with its history."""
    cron_job: dict[str, Any] = client.call("cron.show", {"name": name}, repeatable=True)
    return cron_job
