"""The commands at a terminal: `wreckrun --pty`, and the notes that only a terminal gets."""

import os
import re
import select
import signal
import subprocess
import termios
import time

import pytest

LWJ_START = ["--cores", "2", "--gpus", "1"]


class Terminal:
    """A command on a terminal of its own, as a user would have it."""

    def __init__(self, *argv):
        self.keyboard, self.device = os.openpty()
        termios.tcsetwinsize(self.keyboard, (31, 97))
        self.modes = termios.tcgetattr(self.device)
        self.screen = b""
        self.process = subprocess.Popen(
            ["setsid", "--ctty", *argv],
            stdin=self.device,
            stdout=self.device,
            stderr=self.device,
            # Tests that run in the background of a script inherit SIGINT as ignored.
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )

    def type(self, keys):
        os.write(self.keyboard, keys.encode())

    def expect(self, pattern):
        deadline = time.monotonic() + 120
        while not (found := re.search(pattern.encode(), self.screen)):
            left = deadline - time.monotonic()
            assert left > 0 and select.select([self.keyboard], [], [], left)[0], self.screen
            self.screen += os.read(self.keyboard, 4096)
        seen, self.screen = self.screen[: found.end()], self.screen[found.end() :]
        return seen

    def close(self):
        self.process.kill()
        self.process.wait()
        os.close(self.keyboard)
        os.close(self.device)


@pytest.fixture
def terminal(instance):
    opened = []
    yield lambda *argv: opened.append(Terminal(*argv)) or opened[-1]
    for each in opened:
        each.close()


def test_pty_gives_a_real_interactive_shell(terminal):
    user = terminal("wreckrun", "--pty", "env", "PS1=ready>", "ENV=", "sh", "-i")
    user.expect("ready>")
    user.type("stty size </dev/tty\r")
    user.expect("31 97")

    termios.tcsetwinsize(user.keyboard, (40, 120))
    user.type("until stty size | grep 120$; do sleep 0.05; done\r")
    user.expect("40 120")

    user.type("sh -c 'echo asleep$((1 + 1)); exec sleep 600'\r")
    user.expect("asleep2")
    user.type("\x03")  # Ends the sleep, and neither the shell nor wreckrun.
    user.expect("ready>")
    user.type("exit 5\r")
    assert user.process.wait(120) == 5
    assert termios.tcgetattr(user.device) == user.modes


def test_pty_works_without_a_terminal_here(instance):
    script = "test -t 0 && test -t 1 && cat >/dev/null && echo ended"
    ran = subprocess.run(
        ["wreckrun", "--pty", "sh", "-c", script], input=b"", capture_output=True, timeout=120
    )
    assert (ran.returncode, ran.stdout) == (0, b"ended\r\n")


def test_typed_lines_reach_a_job_without_pty(terminal):
    user = terminal("wreckrun", "tr", "a-z", "A-Z")
    user.type("hello\r\x04")
    user.expect("HELLO")
    assert user.process.wait(120) == 0


def test_a_job_in_the_background_is_not_stopped_for_reading_the_terminal(terminal):
    user = terminal("sh", "-mc", "wreckrun echo hello & wait $!; echo code $?")
    assert b"hello" in user.expect("code 0")


def test_a_terminal_alone_is_told_that_a_job_sees_no_gpu(terminal):
    def said_before_output(*options):
        user = terminal("wreckrun", *options, "echo", "finished")
        said = user.expect("finished").removesuffix(b"finished")
        assert user.process.wait(120) == 0  # Else the next job may say that it waits for this one's core.
        return said

    assert b"-g" in said_before_output()
    assert said_before_output("-g0") == b""
    assert subprocess.run(["wreckrun", "true"], capture_output=True, timeout=120).stderr == b""


def test_an_interrupted_wait_says_that_the_jobs_carry_on(terminal):
    user = terminal("lwj", "submit", "--wait", "--hold", "true")
    user.expect("0/1 done")
    user.type("\x03")
    user.expect("the jobs carry on")
    assert user.process.wait() == 130


def test_a_shell_from_lwj_start_says_where_it_is_and_why_it_stays(terminal):
    user = terminal("env", "SHELL=sh", "PS1=ready>", "ENV=", "lwj", "start")
    user.expect("this shell is in a new instance(?s:.*)ready>")
    user.type("wreckrun -w running sleep 600; exit\r")
    user.expect("waiting for the jobs that can still run; Ctrl-C kills them")
    user.type("\x03")
    assert user.process.wait(120) == 130
