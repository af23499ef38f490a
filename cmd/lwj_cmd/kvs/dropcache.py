"""`kvs dropcache`."""

from lwj.options import Option
from lwj_cmd.command import Given
from lwj_cmd.kvs.access import kvs_command


@kvs_command(
    "",
    Option("all", "on every rank", letter="a"),
    examples={
        "kvs dropcache": "Do nothing on this rank",
        "kvs dropcache --all": "Do nothing on every rank",
    },
)
def main(given: Given) -> None:
    """Accepted for wreck's sake, with no effect: no rank keeps a cache."""
