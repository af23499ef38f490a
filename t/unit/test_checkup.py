"""Findings of `lwj doctor` that need a system unlike the one that runs the tests."""

import shutil
from types import SimpleNamespace

import pytest

from lwj_cmd import checkup


@pytest.mark.parametrize(
    ("kind", "free", "status", "said"),
    [
        ("ext4", 1 << 40, checkup.OK, "(ext4, 1T free)"),
        ("nfs4", 1 << 40, checkup.NOTE, "waits for the network"),
        ("tmpfs", 1 << 40, checkup.NOTE, "a reboot loses it"),
        ("ext4", 1 << 20, checkup.NOTE, "may fill it"),
        ("ext4", 0, checkup.FAIL, "0B free"),
    ],
)
def test_the_state_folder(kind, free, status, said, tmp_path, monkeypatch):
    mounts = [("/", "xfs"), ("/my\\040disk", kind), ("/my", "xfs")]
    (tmp_path / "mountinfo").write_text("".join(f"1 0 0:1 / {at} rw - {fs} a rw\n" for at, fs in mounts))
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=free))
    finding = checkup.state_folder("/my disk/lwj", tmp_path)
    assert finding.status == status
    assert said in finding.found


def test_ranks_that_are_alike_share_a_line():
    gpu = {"model": "T4", "memory": 16 << 30, "reason": None, "tells_whose_memory": True}
    ranks = [{"rank": n, "gpus": [gpu] * 2, "gpu_source": "from the driver"} for n in range(3)]
    ranks.append({"rank": 3, "gpus": [], "gpu_source": "there is no GPU driver", "placeholders": True})
    assert [finding.found for finding in checkup.gpus(ranks)] == [
        "rank 0-2: 2 x T4 16G, from the driver",
        "rank 3: none: there is no GPU driver, so jobs with -g run on placeholders",
    ]
