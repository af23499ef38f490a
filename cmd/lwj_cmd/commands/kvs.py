"""`kvs`, whose subcommands are in `lwj_cmd.kvs`."""

from lwj_cmd.command import COMPATIBILITY, Group

main = Group(
    "lwj_cmd.kvs",
    section=COMPATIBILITY,
    place=2,
    examples={
        "kvs get lwj.7.ngpus": "Read a field of job 7",
        "kvs put best.loss=0.03": "Keep a value of your own",
    },
)
