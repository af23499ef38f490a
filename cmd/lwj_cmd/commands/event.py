"""`lwj event`."""

from lwj_cmd.command import Group

main = Group("lwj_cmd.event")
