"""`flux wreck`, whose subcommands are in `lwj_cmd.wreck`."""

from lwj_cmd.command import Group

main = Group("lwj_cmd.wreck")
