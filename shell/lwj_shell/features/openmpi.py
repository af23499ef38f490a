"""Preparing a job of several tasks for the Open MPI that it uses, if any.

Open MPI 5 speaks only PMIx, so its jobs get a server for that.

Open MPI 3 and 4 speak PMI-1 through a client library, which they expect the launcher to bring. lwj installs
without a compiler, but whoever builds MPI programs has one. So the library ships as source, and is compiled
into the user's cache when a job first needs it.

An Open MPI that gets neither would run each task on its own, as rank 0. So it is made to fail.
"""

from __future__ import annotations

import os
import zlib
from collections.abc import Callable

from lwj.job import templates
from lwj_shell import mpi
from lwj_shell.job import ShellJob
from lwj_shell.mpi import detection
from lwj_shell.starting import commands, environment
from lwj_shell.starting.environment import MPI_MARK

_SOURCE = os.path.join(mpi.__path__[0], "libpmi.c")
# MPICH 5 takes a PMIx namespace for an offer of PMIx, unless it is told what to speak.
_MPICH_ON_PMI_1 = {b"MPIR_CVAR_PMI_VERSION": b"1"}
# PMIx refuses to start with a namespace but no rank, while mpirun gives its own processes both.
_NO_SINGLETONS = {b"PMIX_NAMESPACE": b"lwj", **_MPICH_ON_PMI_1}
# Open MPI names its files by host and job id, which other instances and ranks may have too.
_SCRATCH_SETTINGS = (
    "OMPI_MCA_orte_tmpdir_base",
    "OMPI_MCA_btl_vader_backing_directory",
    "OMPI_MCA_osc_sm_backing_directory",
    "OMPI_MCA_osc_rdma_backing_directory",
)
# The rename keeps shells that race, on this host or another, from loading half a file.
_BUILD = """
mkdir -p "${1%/*}" && new=$(mktemp "$1.XXXXXX") || exit
cc -O -shared -fPIC -o "$new" "$2" && mv "$new" "$1" || { rm -f "$new"; exit 1; }
"""
_LIST_LIBRARIES = 'cd "$1" && exec ldd "$2"'


def prepare(job: ShellJob) -> None:
    """A preparation, for jobs of several tasks."""
    named = job.options.get("mpi", True)
    wants_pmix = str(named).startswith("pmix")
    wants_open_mpi = wants_pmix or str(named).startswith("openmpi")
    program, head = _program(job) if wants_open_mpi or named is True else ("", b"")
    serve_named = _serve_pmix_on_path if wants_pmix else _bring_pmi_library
    if detection.links_open_mpi(head):
        _ask_linker(job, program, otherwise=serve_named)
    elif libpmix := detection.libpmix_of_interpreter(program):
        _serve_pmix(job, libpmix)
    elif wants_open_mpi:
        serve_named(job)
    else:
        job.environ |= _NO_SINGLETONS
        job.pmi.advice = "add -o mpi=pmix for Open MPI 5, or -o mpi=openmpi for Open MPI 4"
        job.prepare()


def _program(job: ShellJob) -> tuple[str, bytes]:
    """The path and the first bytes of the job's program, which for a script is its interpreter."""
    path = _find(job, detection.command_of(templates.command_line(job.fields)))
    head = detection.head_of(path)
    if words := detection.interpreter_words(head):
        path = _find(job, detection.command_of(words))
        head = detection.head_of(path)
    return path, head


def _find(job: ShellJob, command: str) -> str:
    """Its absolute path. That is empty if there is none, and the spawn will say what is wrong."""
    try:
        os.chdir(job.fields["cwd"])
        return os.path.abspath(os.fsdecode(commands.find(command, job.environ)))
    except (OSError, commands.StartError):
        return ""
    finally:
        os.chdir("/")


def _ask_linker(job: ShellJob, program: str, otherwise: Callable[[ShellJob], None]) -> None:
    """Only the linker knows which version of Open MPI the program will get."""
    import tempfile

    output = tempfile.TemporaryFile()  # noqa: SIM115
    job.cleanups += (output.close,)

    def go_on(job: ShellJob) -> None:
        with output:
            output.seek(0)
            libpmix = detection.libpmix_in_ldd_output(os.fsdecode(output.read()))
        if libpmix:
            _serve_pmix(job, os.path.join(job.fields["cwd"], libpmix))
        else:
            otherwise(job)

    job.preparations.insert(0, go_on)
    command = ["/bin/sh", "-c", _LIST_LIBRARIES, "sh", job.fields["cwd"], program]
    streams = [(os.POSIX_SPAWN_DUP2, output.fileno(), fd) for fd in (1, 2)]
    job.node.children.spawn_helper(command, job.environ, streams, lambda _status: job.prepare())


def _serve_pmix_on_path(job: ShellJob) -> None:
    """With the libpmix of the Open MPI on PATH, or else with the system's."""
    ompi_info = _find(job, "ompi_info")
    libpmix = detection.libpmix_beside(ompi_info) if ompi_info else None
    _serve_pmix(job, libpmix or detection.LIBPMIX)


def _serve_pmix(job: ShellJob, libpmix: str) -> None:
    from lwj_shell.features.pmix import PmixSession

    job.environ |= _MPICH_ON_PMI_1
    if help_texts := detection.help_texts_of_wheel(libpmix):
        job.environ.setdefault(b"OPAL_PKGDATADIR", os.fsencode(help_texts))
    PmixSession(job).start(libpmix, _make_scratch(job))


def _bring_pmi_library(job: ShellJob) -> None:
    library = _library_path(job)
    _make_scratch(job)
    variables = {
        "FLUX_PMI_LIBRARY_PATH": library,
        # Open MPI 5 refuses this name. A namespace would turn Open MPI 4 away from the library.
        "PMIX_MCA_gds": f"{MPI_MARK}-has-no-PMIx-server",
    }
    job.environ |= environment.encode(variables)
    job.pmi.advice = "give -o mpi=pmix for Open MPI 5"
    if os.path.exists(library):
        job.prepare()
    else:
        _build(job, library)


def _library_path(job: ShellJob) -> str:
    cache = os.fsdecode(job.environ.get(b"XDG_CACHE_HOME", b""))
    if not os.path.isabs(cache):
        cache = f"{os.fsdecode(job.environ.get(b'HOME', b'')) or os.path.expanduser('~')}/.cache"
    with open(_SOURCE, "rb") as source:
        return f"{cache}/lwj/libpmi-{os.uname().machine}-{zlib.crc32(source.read()):08x}.so"


def _make_scratch(job: ShellJob) -> str:
    from lwj_shell.mpi.scratch import Scratch

    scratch = Scratch(MPI_MARK)
    job.cleanups += (scratch.remove,)
    job.environ |= environment.encode(dict.fromkeys(_SCRATCH_SETTINGS, scratch.path))
    return scratch.path


def _build(job: ShellJob, library: str) -> None:
    def built(status: int) -> None:
        if status == 0:
            job.prepare()
        elif not job.stopper.number:
            job.fail(f"cannot compile {library} for Open MPI; run such a job once where cc is on PATH")

    job.node.children.spawn_helper(["/bin/sh", "-c", _BUILD, "sh", library, _SOURCE], job.environ, (), built)
