"""`lwj event`."""

from lwj_cmd.command import COMPATIBILITY, Group

main = Group(
    "lwj_cmd.event",
    section=COMPATIBILITY,
    examples={
        "lwj event sub wreck.state.": "Print each change of a job's state",
        "lwj event pub data.ready": "Publish an event",
    },
)
