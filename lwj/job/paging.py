"""The orders in which a broker lists jobs, and the size of its pages."""

from lwj.kinds import Choice
from lwj.options import Option

MOST_JOBS_WITH_ATTEMPTS = 2000
COLUMNS = ("id", "name", "state", "exit_code", "end_time")
SORT = Option(
    "sort",
    "the order; a leading - reverses it",
    Choice(*(sign + column for column in COLUMNS for sign in ("", "-"))),
    default="id",
)
