"""`kvs`, whose subcommands are in `lwj_cmd.kvs`."""

from lwj_cmd.command import Group

main = Group(
    "lwj_cmd.kvs",
    refused={
        "getroot": "KVS snapshots are not supported; keep a state of a directory with kvs copy",
        "eventlog": "KVS event logs are not supported; use kvs put --append and kvs get --watch",
        **dict.fromkeys(
            ("namespace", "namespace-create", "namespace-remove", "namespace-list", "--namespace", "-N"),
            "KVS namespaces are not supported; use a directory, or a nested instance",
        ),
    },
)
