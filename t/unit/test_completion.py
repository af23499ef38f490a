"""Completion: what is offered, and what a Tab then does in each real shell."""

import os
import pty
import re
import select
import shutil
import subprocess

import pytest

from lwj import places
from lwj_cmd.command import Group
from lwj_cmd.commands import LWJ
from lwj_cmd.completer import COMMANDS, FILES, FOLDERS, offer

TIMEOUT = 120


def offered(line):
    answer = offer(LWJ, line.split(" "))
    return answer if isinstance(answer, str) else list(answer)


@pytest.mark.parametrize(
    ("line", "want"),
    [
        ("lwj sub", ["submit"]),
        ("lwj help canc", ["cancel"]),
        ("/usr/bin/kvs unl", ["unlink"]),
        ("lwj kvs unl", ["unlink"]),
        ("wreckrun --gpu-m", ["--gpu-mem", "--gpu-model"]),
        ("wreckrun -n 2 --lab", ["--label-io"]),
        ("wreckrun -n ", []),
        ("wreckrun --=", []),
        ("wreckrun -lO ", FILES),
        ("wreckrun --output=", FILES),
        ("wreckrun -o torch=off,gpubind=p", ["torch=off,gpubind=per-task"]),
        ("wreckrun -g 1 py", COMMANDS),
        ("wreckrun ./", FILES),
        ("wreckrun python --lab", FILES),
        ("lwj start --state-dir ", FOLDERS),
        ("lwj jobs 7 --state failed,ca", ["failed,cancelled"]),
        ("lwj jobs --state=fa", ["--state=failed"]),
        ("lwj jobs --json=", []),
        ("lwj completion z", ["zsh"]),
        ("lwj last ", []),
        ("lwj run --cwd ", FOLDERS),
        ("lwj run --e", ["--epilog", "--error", "--engine-arg", "--env"]),
        ("lwj config se", ["set"]),
        ("lwj config gpus.m", ["gpus.max"]),
        ("lwj config set defaults.wall", ["defaults.walltime"]),
        ("lwj nonsense ", []),
        ("lwj jobs --nonsense ", []),
    ],
)
def test_offers(line, want):
    assert offered(line) == want


def test_every_option_of_every_command_is_offered():
    def check(prog, member):
        if isinstance(member, Group):
            for name, each in member.members().items():
                check(f"{prog} {name}", each)
        else:
            assert set(offered(f"{prog} --")) == {f"--{option.flag}" for option in member.options}

    check("lwj", LWJ)


def test_a_tab_starts_no_instance(monkeypatch):
    monkeypatch.delenv("FLUX_URI", raising=False)
    assert offered("lwj cancel ") == []
    assert not os.path.exists(places.default_state_dir())


def test_ids_and_keys_come_from_the_instance(instance):
    subprocess.run("lwj submit --hold -J 'a\tb' true && kvs put a.bc=1 'a.b;x=2'", shell=True, check=True)
    assert offer(LWJ, ["lwj", "logs", ""]) == {"1": "submitted: a\\tb", "last": "the newest job or array"}
    assert offered("kvs get a.b") == ["a.bc"]


# What is typed before a Tab, and the line after it.
TABS = {
    "lwj subm": "lwj submit",
    "kvs unl": "kvs unlink",
    "wreckrun -n 2 --gpus-p": "wreckrun -n 2 --gpus-per-task",
    "lwj jobs --state=fa": "lwj jobs --state=failed",
    "wreckrun -o gpubind=p": "wreckrun -o gpubind=per-task",
    "lwj submit --each li": "lwj submit --each lines.txt",
    "lwj submit --each=li": "lwj submit --each=lines.txt",
    "lwj submit wreckr": "lwj submit wreckrun",
}


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "lines.txt").touch()
    return tmp_path


def needs(shell):
    return pytest.mark.skipif(not shutil.which(shell), reason=f"needs {shell}")


def read_until(terminal, pattern):
    seen = ""
    while not (found := re.search(pattern, seen, re.DOTALL)):
        assert select.select([terminal], [], [], TIMEOUT)[0], seen
        seen += os.read(terminal, 4096).decode(errors="replace")
    return found


@pytest.mark.parametrize(
    "argv",
    [
        pytest.param(["bash", "--norc", "-i"], marks=needs("bash"), id="bash"),
        pytest.param(["zsh", "-f", "-i"], marks=needs("zsh"), id="zsh"),
    ],
)
def test_a_tab_in_a_terminal(argv, folder):
    terminal, its_end = pty.openpty()
    environ = os.environ | {"HOME": str(folder), "TERM": "vt100", "INPUTRC": os.devnull, "EDITOR": "emacs"}
    environ.pop("VISUAL", None)
    ends = dict.fromkeys(("stdin", "stdout", "stderr"), its_end)
    with subprocess.Popen(["setsid", "--ctty", *argv], cwd=folder, env=environ, **ends) as shell:
        try:
            os.write(terminal, f'eval "$(lwj completion {argv[0]})"; PS1=RE"ADY "\n'.encode())
            read_until(terminal, "READY")
            for typed, want in TABS.items():
                # Ctrl-A goes to the start of the line, which is then printed rather than run.
                os.write(terminal, f"{typed}\t END\x01echo G''OT \n".encode())
                assert read_until(terminal, "GOT (.*?) END.*READY")[1] == want
        finally:
            shell.kill()
            os.close(its_end)
            os.close(terminal)


@needs("fish")
def test_fish(folder):
    script = "lwj completion fish | source; for line in $argv; echo (complete -C $line)[1]; end"
    environ = os.environ | {"HOME": str(folder)}
    argv = ["fish", "--no-config", "-c", script, *TABS]
    answers = subprocess.check_output(argv, cwd=folder, env=environ, text=True).splitlines()
    assert [answer.split("\t")[0] for answer in answers] == [want.split()[-1] for want in TABS.values()]


def test_an_unknown_shell_is_refused():
    ran = subprocess.run(["lwj", "completion", "tcsh"], capture_output=True, text=True, check=False)
    assert (ran.returncode, ran.stdout) == (1, "")
    assert "one of bash, zsh, fish, not 'tcsh'" in ran.stderr
