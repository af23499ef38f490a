"""`lwj cron`."""

from lwj_cmd.command import MANAGE, Group

main = Group(
    "lwj_cmd.cron",
    section=MANAGE,
    examples={
        "lwj cron add -J nightly --schedule '0 2 * * *' ./backup.sh": "Run a script at 2:00 every night",
        "lwj cron list": "See when each cron job runs next",
    },
)
