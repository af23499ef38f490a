"""The line that ssh hands to a login shell, run here by each shell that is installed."""

import os
import shutil
import subprocess
import sys

import pytest

from lwj import __version__
from lwj.client import ssh
from lwj.errors import LwjError

AWKWARD = ["", "a b", "it's", '"q"', "$HOME `id` $(id)", "!!", "\\", "\\\\n\\0041\\c", "a\nb\n", "*;~{a,b}%s"]
AWKWARD += ["é", os.fsdecode(b"\xff\x01\x81")]


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Makes an lwj that prints its folder and its words. This installation is in the folder `own`."""
    monkeypatch.setattr(sys, "executable", f"{tmp_path}/own/python")
    monkeypatch.setenv("HOME", str(tmp_path))

    def make(folder, version=__version__):
        (tmp_path / folder).mkdir(parents=True)
        program = tmp_path / folder / "lwj"
        program.write_text(
            f'#!/bin/sh\ntest "$1" = --version && echo lwj {version} || printf "%s\\0" {folder} "$@"\n'
        )
        program.chmod(0o755)

    return make


def run(remote, shell="sh"):
    argv = [shutil.which(shell), "-c", f"echo Welcome; {remote.argv[-1]}"]
    ran = subprocess.run(argv, env=os.environ | {"PATH": os.path.expanduser("~/path")}, capture_output=True)
    for at in range(len(ran.stdout)):
        if remote.feed(ran.stdout[at : at + 1]) is not None:
            return os.fsdecode(ran.stdout[at + 1 :]).split("\0")[:-1]
    raise remote.failure(ran.returncode, ran.stderr)


@pytest.mark.parametrize("shell", ["sh", "bash", "zsh", "fish", "csh", "tcsh"])
def test_every_word_stays_one_word(install, shell):
    if not shutil.which(shell):
        pytest.skip(f"{shell} is not installed")
    install("path")
    remote = ssh.RemoteCommand("far", AWKWARD)
    assert run(remote, shell) == ["path", *AWKWARD]
    assert remote.banner == b"Welcome\n"


@pytest.mark.parametrize("folder", ["own", ".local/bin"])
def test_this_version_is_preferred_to_the_one_on_the_path(install, folder):
    install("path", "0.0.1")
    install(folder)
    assert run(ssh.RemoteCommand("far", [])) == [folder]


def test_another_version_runs_only_if_allowed(install):
    install("path", "0.0.1")
    with pytest.raises(LwjError, match=r"far has lwj 0\.0\.1, and this is .*; install the same"):
        run(ssh.RemoteCommand("far", []))
    assert run(ssh.RemoteCommand("far", [], any_version=True)) == ["path"]


def test_a_missing_lwj_is_named(install):
    with pytest.raises(LwjError, match=r"far has no lwj at .*/own/lwj .*; install"):
        run(ssh.RemoteCommand("far", []))


@pytest.mark.parametrize(
    ("host", "words"),
    [
        ("login-1.example", ["--", "login-1.example"]),
        ("me@lab@far:22", ["-p", "22", "--", "me@lab@far"]),
        ("me@[::1]:2", ["-p", "2", "--", "me@::1"]),
    ],
)
def test_hosts(host, words):
    assert ssh.destination(host) == words


@pytest.mark.parametrize("host", ["", "-oProxyCommand=id", "me@-v", "a b", "a;b", "$(id)", "far:", "far\n"])
def test_what_is_no_host_is_refused(host):
    with pytest.raises(LwjError, match="USER@"):
        ssh.destination(host)
