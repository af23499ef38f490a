"""`flux wreck kill`."""

from lwj_cmd.command import subcommand
from lwj_cmd.commands import kill

main = subcommand("ID", kill.SIGNAL)(kill.main.action)
