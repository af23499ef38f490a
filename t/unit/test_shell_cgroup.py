"""The shell's use of a delegated cgroup, against plain folders that stand in for the kernel's."""

import os

import pytest

from lwj_shell.tracking import cgroup

USER_MANAGER = "user.slice/user-1000.slice/user@1000.service"


def make_host(root, path):
    """A process folder, and its group at `path`."""
    process, group = root / "proc", root / "fs" / path
    process.mkdir()
    group.mkdir(parents=True)
    (process / "cgroup").write_text(f"0::/{path}\n")
    (process / "mountinfo").write_text(f"30 24 0:26 / {root}/fs rw - cgroup2 cgroup2 rw\n")
    (group / "cgroup.controllers").write_text("cpu memory pids\n")
    (group / "cgroup.procs").write_text("42\n")
    (group / "cgroup.subtree_control").touch()
    return process, group


@pytest.fixture(autouse=True)
def as_a_user(tmp_path, monkeypatch):  # pytest checks who owns `tmp_path`, so that is made first.
    monkeypatch.setattr(os, "getuid", lambda: 1000)


@pytest.fixture
def host(tmp_path):
    return make_host(tmp_path, "my.scope")


def test_a_delegated_group_is_emptied_and_shared_with_later_shells(host):
    process, group = host
    assert cgroup.delegated(process) == group
    assert (group / "lwj-rest/cgroup.procs").read_text() == "42"
    assert (group / "cgroup.subtree_control").read_text() == "+memory"
    (process / "cgroup").write_text("0::/my.scope/lwj-rest\n")
    assert cgroup.delegated(process) == group


def test_a_group_that_may_not_be_written_is_left_alone(host):
    process, group = host
    (group / "cgroup.subtree_control").unlink()
    assert cgroup.delegated(process) is None
    assert not (group / "lwj-rest").exists()


@pytest.mark.parametrize(
    ("systemctl", "is_used"), [("echo Delegate=yes", True), ("echo Delegate=no", False), ("exit 1", False)]
)
def test_a_users_systemd_is_asked_about_its_units(tmp_path, monkeypatch, systemctl, is_used):
    process, group = make_host(tmp_path, f"{USER_MANAGER}/app.slice/run-1.scope")
    (tmp_path / "systemctl").write_text(f"#!/bin/sh\n{systemctl}\n")
    (tmp_path / "systemctl").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    assert cgroup.delegated(process) == (group if is_used else None)


def test_root_may_write_any_group_and_so_takes_only_a_marked_one(host, monkeypatch):
    process, group = host
    monkeypatch.setattr(os, "getuid", lambda: 0)
    assert cgroup.delegated(process) is None
    monkeypatch.setattr(os, "getxattr", lambda path, name: b"1")
    assert cgroup.delegated(process) == group


def test_an_instance_in_a_limited_job_leaves_that_jobs_group_alone(tmp_path):
    process, group = make_host(tmp_path, "my.scope/lwj-ab")
    (group.parent / "lwj-rest").mkdir()
    assert cgroup.delegated(process) is None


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
