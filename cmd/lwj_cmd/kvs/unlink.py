"""`kvs unlink`."""

from lwj.options import Option
from lwj_cmd.command import Given
from lwj_cmd.kvs.access import commit, kvs_command


@kvs_command(
    "KEY...",
    Option("recursive", "remove directories with all that is in them", letter="R"),
    Option("force", "ignore keys that do not exist", letter="f"),
    examples={
        "kvs unlink best.loss": "Remove a key",
        "kvs unlink -Rf runs": "Remove a directory, if it is there",
    },
)
def main(given: Given) -> None:
    """Remove keys, all in one commit. Removing an ended job's directory purges the job."""
    steps = [] if given["recursive"] else ["require-empty"]
    steps.append("unlink" if given["force"] else "remove")
    commit((step, key, None) for key in given.operands for step in steps)
