"""Run the commands that a page of the manual shows: `doc_blocks.py PAGE [PREREQUISITE]`.

docs/contributing.md gives the rules, and the comments with which a page steers this.
"""

import os
import re
import shlex
import socket
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

SOURCE = Path(__file__).resolve().parent.parent
PAGES = [SOURCE / "README.md", *sorted(SOURCE.glob("docs/**/*.md"))]
RUNNABLE = ("sh", "console", "python")
MARKS = ("not run", "dry run", "needs", "instance", "before", "a job fails")
FENCED = re.compile(r"^((?: *<!--.*-->\n)*)( *)```(.*)\n((?s:.*?))^ *```$", re.MULTILINE)
EXAMPLE_PORT = "8080"

INSTANCE = "--cores 8 --mem 64G --gpu-discovery ./eight-gpus"
_SCRIPT = "#!/bin/sh\n"
_GPUS = ", ".join(f'"{gpu}"' for gpu in range(8))
_SIZES = ", ".join(['"80G"'] * 8)
# The reader's own programs and files, as the pages name them.
STAND_INS = {
    **dict.fromkeys(("train.py", "sweep.py", "report.py"), "print('done')"),
    **dict.fromkeys(("prepare", "train", "report"), f"{_SCRIPT}echo done"),
    "sweep.sh": f"{_SCRIPT}lwj submit -g 1 --array 0-3 --wait true",
    "sweep.txt": "python train.py --lr 0.1\npython train.py --lr 0.01",
    "old-script.sh": f"{_SCRIPT}flux wreckrun -n 2 true",
    "old-script": "#!/usr/bin/env lua\nassert(require('flux').new())",
    "my-mpi-program": f'{_SCRIPT}test -S "/dev/fd/$PMI_FD"',
    "eight-gpus": f"""{_SCRIPT}echo '{{"name": "gpu", "addresses": [{_GPUS}], "memory": [{_SIZES}]}}'""",
}


class UntrueError(Exception):
    """A block did not do what its page says."""


@dataclass
class Block:
    line: int
    language: str
    marks: dict[str, str]
    text: str


def blocks(page: Path) -> list[Block]:
    text = page.read_text()
    return [
        Block(
            line=text.count("\n", 0, found.start(3)) + 1,
            language=found[3],
            marks=dict(re.findall(r"<!-- *([^:\n]*?)(?:: *(.*?))? *-->", found[1])),
            text=re.sub(rf"(?m)^{found[2]}", "", found[4]),
        )
        for found in FENCED.finditer(text)
    ]


def matches(shown: str, printed: str) -> bool:
    """`...` stands for anything. Durations, and so the widths of columns, differ from run to run."""

    def plain(text: str) -> str:
        text = re.sub(r"\b(\d[\d.]*[hms])+\b", "TIME", text)
        return "\n".join(" ".join(line.split()) for line in text.splitlines())

    return bool(re.fullmatch(".*".join(map(re.escape, plain(shown).split("..."))), plain(printed), re.DOTALL))


def attempt(*argv: str) -> subprocess.CompletedProcess[str]:
    return subprocess.run(argv, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)


def succeed(*argv: str) -> str:
    ran = attempt(*argv)
    if ran.returncode:
        raise UntrueError(f"{' '.join(argv)}\nexited {ran.returncode}:\n{ran.stdout}")
    return ran.stdout.strip()


def run_script(text: str) -> None:
    succeed("bash", "-e", "-o", "pipefail", "-c", text)


def run_transcript(text: str) -> None:
    """Each command must print what is shown, and succeed if that is nothing. `&` starts a server."""
    with ExitStack() as servers:
        if EXAMPLE_PORT in text:
            # Bound but not listening: the server may have this port, and the kernel gives it to no other.
            reserved = servers.enter_context(socket.socket())
            reserved.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            reserved.bind(("127.0.0.1", 0))
            text = text.replace(EXAMPLE_PORT, str(reserved.getsockname()[1]))
        lead, *steps = re.split(r"(?m)^\$ ((?:.*\\\n)*.*)\n", text)
        if lead or not steps:
            raise UntrueError("a console block must start with '$ '")
        for command, shown in zip(steps[::2], steps[1::2], strict=True):
            if command.endswith("&"):
                server = subprocess.Popen(shlex.split(command[:-1]), stdout=subprocess.PIPE, text=True)
                servers.enter_context(server)
                servers.callback(server.terminate)
                printed = "".join(server.stdout.readline() for _ in shown.splitlines())
            else:
                printed = attempt("bash", "-c", command).stdout if shown else succeed("bash", "-c", command)
            if not matches(shown, printed):
                raise UntrueError(f"$ {command}\nThe page shows:\n{shown}It printed:\n{printed}")


def last_job() -> int:
    last = attempt("lwj", "last")
    return 0 if last.returncode else int(last.stdout)


def run_block(block: Block) -> None:
    if "before" in block.marks:
        run_script(block.marks["before"])
    if "dry run" in block.marks:
        block.text = re.sub(r"--on \w+", r"\g<0> --dry-run", block.text)
    if re.fullmatch(r"lwj submit .*\nlwj update .*\n", block.text):
        # The stand-ins end at once, and a job that has ended cannot be updated.
        block.text = f"lwj drain 0\n{block.text}lwj undrain 0"
    earlier = last_job()
    if block.language == "python":
        succeed(sys.executable, "-c", block.text)
    else:
        (run_script if block.language == "sh" else run_transcript)(block.text)
    if (last := last_job()) > earlier:
        wait = ("lwj", "wait", f"{earlier + 1}-{last}")
        if "a job fails" not in block.marks:
            succeed(*wait)
        elif not attempt(*wait).returncode:
            raise UntrueError("no job failed")


def start_instance(options: str) -> None:
    os.environ.pop("FLUX_URI", None)
    if options != "default":
        os.environ["FLUX_URI"] = succeed("lwj", "start", "--detach", *shlex.split(options))


def furnish(folder: Path) -> None:
    """Make this the reader's home and current folder."""
    os.chdir(folder)
    os.environ.update(HOME=str(folder), LWJ_STATE_DIR=str(folder / "state"), no_proxy="*")
    for name, text in STAND_INS.items():
        Path(name).write_text(f"{text}\n")
        Path(name).chmod(0o755)
    Path("examples").symlink_to(SOURCE / "examples")


def hide_clusters() -> None:
    """A block that lacks its mark must not reach the developer's own cluster."""
    folder = Path("no-cluster").resolve()
    folder.mkdir()
    for name in ("sbatch", "salloc", "srun", "bsub"):
        (folder / name).write_text(f"{_SCRIPT}echo 'mark this block: needs, or dry run' >&2; exit 1\n")
        (folder / name).chmod(0o755)
    os.environ["PATH"] = f"{folder}{os.pathsep}{os.environ['PATH']}"


def main(page: str, prerequisite: str = "") -> None:
    chosen = [
        block
        for block in blocks(Path(page))
        if block.language in RUNNABLE
        and "not run" not in block.marks
        and block.marks.get("needs", "") == prerequisite
    ]
    furnish(Path(tempfile.mkdtemp(dir=".")).resolve())
    if prerequisite != "SLURM":
        hide_clusters()
    with ExitStack() as instance:
        for block in chosen:
            try:
                if block is chosen[0] or "instance" in block.marks:
                    instance.close()
                    start_instance(block.marks.get("instance", INSTANCE))
                    instance.callback(attempt, "lwj", "stop", "--force")
                run_block(block)
            except UntrueError as error:
                sys.exit(f"{page}:{block.line}: {error}")


if __name__ == "__main__":
    main(*sys.argv[1:])
