"""Reading from logind's settings whether a logout ends the user's processes."""

import pytest

from lwj.host import logout

NAMELESS_UID = 4_000_000_123
IN_SESSION = "0::/user.slice/user-1000.slice/session-4.scope\n"
MAIN, DROP_IN = "etc/systemd/logind.conf", "usr/lib/systemd/logind.conf.d/site.conf"


@pytest.mark.parametrize(
    ("files", "kills"),
    [
        ({}, False),
        ({MAIN: "[Login]\n#KillUserProcesses=no\n"}, False),
        ({MAIN: "[Login]\n#KillUserProcesses=yes\n"}, True),
        ({MAIN: "#KillUserProcesses=yes\nKillUserProcesses = no\n"}, False),
        ({MAIN: "KillUserProcesses=no\n", DROP_IN: "KillUserProcesses=yes"}, True),
        ({MAIN: f"KillUserProcesses=yes\nKillExcludeUsers=ann {NAMELESS_UID}\n"}, False),
        ({MAIN: f"KillUserProcesses=no\nKillOnlyUsers={NAMELESS_UID}\n"}, True),
        ({MAIN: "KillUserProcesses=yes\n", "proc/self/cgroup": "0::/system.slice/slurmd.service\n"}, False),
    ],
)
def test_settings(tmp_path, files, kills):
    for name, text in ({"proc/self/cgroup": IN_SESSION} | files).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert logout.kills_processes(NAMELESS_UID, tmp_path) is kills
