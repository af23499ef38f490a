"""The shell's use of a delegated cgroup, against plain folders that stand in for the kernel's."""

import os

import pytest

from lwj_shell.tracking import cgroup


@pytest.fixture
def host(tmp_path, monkeypatch):
    """A process folder and its group, marked as systemd marks a delegated one."""
    process, group = tmp_path / "proc", tmp_path / "fs" / "my.scope"
    process.mkdir()
    group.mkdir(parents=True)
    (process / "cgroup").write_text("0::/my.scope\n")
    (process / "mountinfo").write_text(f"30 24 0:26 / {group.parent} rw - cgroup2 cgroup2 rw\n")
    (group / "cgroup.controllers").write_text("cpu memory pids\n")
    (group / "cgroup.procs").write_text("42\n")
    monkeypatch.setattr(os, "getxattr", lambda path, name: b"1" if path == group else b"0")
    return process, group


def test_a_delegated_group_is_emptied_and_shared_with_later_shells(host):
    process, group = host
    assert cgroup.delegated(process) == group
    assert (group / "lwj-rest/cgroup.procs").read_text() == "42"
    assert (group / "cgroup.subtree_control").read_text() == "+memory"
    (process / "cgroup").write_text("0::/my.scope/lwj-rest\n")
    assert cgroup.delegated(process) == group


def test_a_group_that_is_not_delegated_is_left_alone(host, monkeypatch):
    process, group = host
    monkeypatch.setattr(os, "getxattr", lambda path, name: b"0")
    assert cgroup.delegated(process) is None
    assert not (group / "lwj-rest").exists()


def test_a_group_without_the_memory_controller_is_left_alone(host):
    process, group = host
    (group / "cgroup.controllers").write_text("cpu pids\n")
    assert cgroup.delegated(process) is None


def test_the_limit_is_set_once_the_shell_has_left_and_only_its_own_kills_count(host):
    job = cgroup.JobGroup(cgroup.delegated(host[0]), 0xAB, 1 << 20)
    folder = host[1] / "lwj-ab"
    job.enter()
    assert not (folder / "memory.max").exists()
    job.leave()
    assert (folder / "memory.max").read_text() == "1048576"
    for events, ran_out in [("oom 0\noom_kill 1\n", False), ("max 9\noom 1\noom_kill 2\n", True)]:
        (folder / "memory.events").write_text(events)
        assert job.ran_out() is ran_out
