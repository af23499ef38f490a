"""Whether a logout ends the user's processes, by the answers of a stand-in for busctl."""

import pytest

from lwj.host import logout

NAMELESS_UID = 4_000_000_123
IN_SESSION = "0::/user.slice/user-1000.slice/session-4.scope\n"
IN_SERVICE = "0::/system.slice/slurmd.service\n"
KILLS_ALL = "b true\nas 0\nas 0"


@pytest.mark.parametrize(
    ("cgroup", "uid", "answer", "kills"),
    [
        (IN_SESSION, NAMELESS_UID, KILLS_ALL, True),
        (IN_SESSION, NAMELESS_UID, "b false\nas 0\nas 0", False),
        (IN_SESSION, NAMELESS_UID, f'b true\nas 0\nas 2 "ann" "{NAMELESS_UID}"', False),
        (IN_SESSION, NAMELESS_UID, f'b false\nas 1 "{NAMELESS_UID}"\nas 0', True),
        (IN_SESSION, NAMELESS_UID, 'b true\nas 1 "ann"\nas 0', False),
        (IN_SESSION, NAMELESS_UID, "Unknown object", False),
        (IN_SESSION, NAMELESS_UID, None, False),
        (IN_SESSION, 0, KILLS_ALL, False),
        (IN_SERVICE, NAMELESS_UID, KILLS_ALL, False),
    ],
)
def test_settings(tmp_path, monkeypatch, cgroup, uid, answer, kills):
    (tmp_path / "cgroup").write_text(cgroup)
    if answer:
        (tmp_path / "busctl").write_text(f"#!/bin/sh\necho '{answer}'\n")
        (tmp_path / "busctl").chmod(0o700)
    monkeypatch.setenv("PATH", str(tmp_path))
    assert logout.kills_processes(uid, tmp_path) is kills
