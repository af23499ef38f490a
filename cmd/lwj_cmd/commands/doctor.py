"""`lwj doctor`."""

from lwj_cmd import checkup
from lwj_cmd.command import MACHINES, Given, command
from lwj_cmd.table import GREEN, RED, YELLOW, Styled, Table

_COLOURS = {checkup.OK: GREEN, checkup.NOTE: YELLOW, checkup.FAIL: RED}


@command(
    "",
    section=MACHINES,
    place=2,
    examples={
        "lwj doctor": "Check this system",
        "lwj start --fake-gpus 8 lwj doctor": "Check a trial instance with eight GPUs",
    },
)
def main(given: Given) -> int:
    """Say what lwj finds on this system and what to fix; exit 0 unless jobs cannot run."""
    findings = list(checkup.findings())
    rows: list[list[object]] = []
    for status, topic, found, remedy in findings:
        rows.append([Styled(status, _COLOURS[status]), topic, found])
        if remedy:
            rows.append(["", "", f"-> {remedy}"])
    Table("", "CHECK", "FOUND").say(rows)
    return int(any(finding.status == checkup.FAIL for finding in findings))
