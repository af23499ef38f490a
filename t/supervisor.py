"""Run one shell test file in a private world, and see that it leaves nothing behind.

`harness.sh` re-executes every test file under this program. It is a subreaper, so whatever the file
starts stays its descendant, even a daemon in a session of its own.
"""

import ctypes
import os
import shutil
import signal
import sys
import tempfile
import time
from pathlib import Path

PR_SET_CHILD_SUBREAPER = 36
# What a developer's own instance, batch allocation or terminal may have put in the environment.
FOREIGN_PREFIXES = ("FLUX_", "LWJ_", "SLURM_", "LSB_", "LSF_", "PMI_", "PMIX_", "OMPI_", "KUBE", "XDG_")
FOREIGN_NAMES = {
    *("BASH_ENV", "CDPATH", "CUDA_DEVICE_ORDER", "ENV", "LUA_INIT", "LUA_PATH", "OMP_NUM_THREADS"),
    *("COLUMNS", "FORCE_COLOR", "LINES", "NO_COLOR", "TTY_COMPATIBLE", "TTY_INTERACTIVE"),
}
INTERRUPTS = {signal.SIGHUP, signal.SIGINT, signal.SIGTERM}


def private_environment(root: Path) -> dict[str, str]:
    """This process's environment, less what would steer lwj, with all of its folders under `root`."""
    environment = {
        name: value
        for name, value in os.environ.items()
        if not (
            name.startswith(FOREIGN_PREFIXES) or name.endswith("_VISIBLE_DEVICES") or name in FOREIGN_NAMES
        )
    }
    # Tests start Python thousands of times, and compiling each time would double their duration.
    environment.pop("PYTHONDONTWRITEBYTECODE", None)
    environment["TERM"] = "xterm"  # On a dumb terminal, as CI's may be, no progress bar is drawn.
    environment["LWJ_HIDE_GPU_DRIVER"] = "1"
    for name, folder in {
        "HOME": "home",
        "TMPDIR": "tmp",
        "LWJ_STATE_DIR": "state",
        "LWJ_LOCK_DIR": "locks",
        "LWJ_RUNTIME_DIR": "run",
    }.items():
        (root / folder).mkdir()
        environment[name] = str(root / folder)
    programs = [Path(sys.executable).parent, Path(__file__).resolve().parent / "bin", environment["PATH"]]
    environment["PATH"] = os.pathsep.join(map(str, programs))
    return environment


def descendants() -> dict[int, str]:
    """The command line of each live process below this one, by id."""
    children: dict[int, list[int]] = {}
    commands = {}
    for folder in Path("/proc").glob("[0-9]*"):
        try:
            state, parent = (folder / "stat").read_bytes().rpartition(b")")[2].split()[:2]
            command = (folder / "cmdline").read_bytes()
        except (OSError, ValueError):
            continue
        children.setdefault(int(parent), []).append(int(folder.name))
        if state != b"Z":
            commands[int(folder.name)] = " ".join(command.decode(errors="replace").replace("\0", " ").split())
    family = [os.getpid()]
    for pid in family:
        family += children.get(pid, [])
    return {pid: commands[pid] for pid in family[1:] if pid in commands}


class Run:
    """One test file's processes."""

    def __init__(self, command: list[str], root: Path) -> None:
        self.root = root
        self.status: int | None = None
        environment = private_environment(root) | {"TEST_ROOT": str(root)}
        self.pid = os.fork()  # The Pythons of conda and uv have no `posix_spawn(setsid=True)`.
        if self.pid == 0:
            os.setsid()
            os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
            for number in (*INTERRUPTS, signal.SIGPIPE, signal.SIGQUIT, signal.SIGXFSZ):
                signal.signal(number, signal.SIG_DFL)
            signal.pthread_sigmask(signal.SIG_SETMASK, ())
            os.execvpe(command[0], command, environment)

    def reap(self) -> bool:
        """Collect the dead, and say whether any process is left."""
        try:
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                if ended[0] == self.pid:
                    self.status = os.waitstatus_to_exitcode(ended[1])
        except ChildProcessError:
            return False
        return True

    def watch(self) -> str | None:
        """Wait for the file and all that it started. Returns what went wrong, beyond failing tests."""
        timeout = float(os.environ.get("TEST_TIMEOUT", 240))
        grace = float(os.environ.get("TEST_GRACE", 30))
        title, since = "", time.monotonic()
        while self.reap():
            doing = self.read("title") if self.status is None else None
            if doing != title:
                title, since = doing, time.monotonic()
            if title is None and time.monotonic() - since > grace:
                return "processes were left behind"
            if title is not None and time.monotonic() - since > timeout:
                return f"timed out after {timeout:g} s in: {title.strip()}"
            heard = signal.sigtimedwait({signal.SIGCHLD, *INTERRUPTS}, 0.5)
            if heard and heard.si_signo in INTERRUPTS:
                return "interrupted"
        return None

    def read(self, name: str) -> str:
        try:
            return (self.root / name).read_text(errors="replace")
        except FileNotFoundError:
            return ""

    def report(self, problem: str) -> None:
        details = self.read("log").splitlines()[-50:] if self.status is None else []
        details += [f"still running: {pid} {command[:200]}" for pid, command in descendants().items()]
        print(f"Bail out! {problem}", *(f"#   {line}" for line in details), sep="\n", flush=True)

    def kill(self) -> None:
        while self.reap():
            for pid in descendants():
                try:
                    os.kill(pid, signal.SIGKILL)
                except ProcessLookupError:
                    pass
            signal.sigtimedwait({signal.SIGCHLD}, 0.1)


def main(command: list[str]) -> int:
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGCHLD, *INTERRUPTS})
    # Not under TMPDIR, which may be too long a path for the sockets that tests make.
    root = Path(tempfile.mkdtemp(prefix="lwj-t.", dir="/tmp")).resolve()
    run = Run(command, root)
    try:
        if problem := run.watch():
            run.report(problem)
    finally:
        run.kill()
        if "--keep" in command:
            print(f"# kept {root}")
        else:
            shutil.rmtree(root, ignore_errors=True)
    return 1 if problem or run.status else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
