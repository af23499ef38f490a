"""Open MPI 3 and 4 speak PMI-1 only through a client library, which they expect the launcher to bring.

lwj installs without a compiler, but whoever builds MPI programs has one. So the library ships as source,
and is compiled into the user's cache when a job first needs it.

Open MPI 5 speaks only PMIx. Where it finds no server it runs each task on its own, so it is made to fail.
"""

from __future__ import annotations

import os
import zlib

from lwj.job import templates
from lwj_shell import mpi
from lwj_shell.job import ShellJob
from lwj_shell.starting import commands, environment

_SOURCE = os.path.join(mpi.__path__[0], "libpmi.c")
_SONAME = b"libmpi.so.40\0"
# For a command that may hide Open MPI. PMIx refuses to start with a namespace but no rank, while mpirun gives
# its own processes both. MPICH 5 takes a namespace for an offer of PMIx, unless it is told what to speak.
_NO_SINGLETONS = {b"PMIX_NAMESPACE": b"lwj", b"MPIR_CVAR_PMI_VERSION": b"1"}
_NAMES_END = 1 << 17  # A program names its libraries near its start, unless it exports very many symbols.
# The rename keeps shells that race, on this host or another, from loading half a file.
_BUILD = """
mkdir -p "${1%/*}" && new=$(mktemp "$1.XXXXXX") || exit
cc -O -shared -fPIC -o "$new" "$2" && mv "$new" "$1" || { rm -f "$new"; exit 1; }
"""


def prepare(job: ShellJob) -> None:
    """A preparation, for jobs of several tasks."""
    named = job.options.get("mpi")
    if not (named.startswith("openmpi") if isinstance(named, str) else _links_open_mpi(job)):
        job.environ |= _NO_SINGLETONS
        job.prepare()
        return
    library = _library_path(job)
    scratch = _make_scratch(job)
    variables = {
        "FLUX_PMI_LIBRARY_PATH": library,
        # Open MPI 5 refuses, and quotes this name. A namespace would turn Open MPI 4 away from the library.
        "PMIX_MCA_gds": "lwj_serves_no_PMIx__use_mpirun_in_a_job_of_one_task",
        # Open MPI names its files by host and job id, which other instances and ranks may have too.
        "OMPI_MCA_orte_tmpdir_base": scratch,
        "OMPI_MCA_btl_vader_backing_directory": scratch,
    }
    job.environ |= environment.encode(variables)
    if os.path.exists(library):
        job.prepare()
    else:
        _build(job, library)


def _links_open_mpi(job: ShellJob) -> bool:
    try:
        os.chdir(job.fields["cwd"])
        path = commands.find(templates.command_line(job.fields)[0], job.environ)
        if not os.path.isfile(path):
            return False
        with open(path, "rb") as program:
            return _SONAME in program.read(_NAMES_END)
    except (OSError, commands.StartError):  # The spawn will say what is wrong.
        return False
    finally:
        os.chdir("/")


def _library_path(job: ShellJob) -> str:
    cache = os.fsdecode(job.environ.get(b"XDG_CACHE_HOME", b""))
    if not os.path.isabs(cache):
        cache = f"{os.fsdecode(job.environ.get(b'HOME', b'')) or os.path.expanduser('~')}/.cache"
    with open(_SOURCE, "rb") as source:
        return f"{cache}/lwj/libpmi-{os.uname().machine}-{zlib.crc32(source.read()):08x}.so"


def _make_scratch(job: ShellJob) -> str:
    import tempfile

    in_memory = "/dev/shm" if os.access("/dev/shm", os.W_OK) else None
    scratch = tempfile.TemporaryDirectory(prefix="lwj-", dir=in_memory, ignore_cleanup_errors=True)
    job.cleanups += (scratch.cleanup,)
    return scratch.name


def _build(job: ShellJob, library: str) -> None:
    def built(status: int) -> None:
        if status == 0:
            job.prepare()
        elif not job.stopper.number:
            job.fail(f"cannot compile {library} for Open MPI; run such a job once where cc is on PATH")

    job.node.children.spawn_helper(["/bin/sh", "-c", _BUILD, "sh", library, _SOURCE], job.environ, (), built)
