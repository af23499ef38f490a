"""`lwj config`."""

from lwj_cmd.command import INSTANCES, Group

main = Group(
    "lwj_cmd.config",
    default="show",
    section=INSTANCES,
    place=4,
    examples={
        "lwj config": "Show every setting",
        "lwj config set defaults.mem 8G": "Give every job 8G, unless it asks otherwise",
        "lwj config unset defaults.mem": "Take that back",
    },
)
