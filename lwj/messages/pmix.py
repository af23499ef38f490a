"""What a job shell and the process that hosts libpmix for one of its jobs say to each other.

The process reports what a task has asked before it answers the task. So when the shell reaps a task, all
that the task did is already in the link. The process exits when the shell hangs up.
"""

from typing import NamedTuple

from lwj.messages.packing import message

LINK_FD = 3


@message("ServePmix")
class Serve(NamedTuple):
    """The first order. It is answered by `Serving` or `CannotServe`."""

    library: str  # A path, or a name for the dynamic linker to find.
    namespace: str
    scratch: str
    tasks_per_node: tuple[int, ...]
    node: int  # Its index within the job.


@message("ServingPmix")
class Serving(NamedTuple):
    variables: dict[int, dict[str, str]]  # By task: what it needs to find the server.


@message("CannotServePmix")
class CannotServe(NamedTuple):
    cause: str


@message("PmixInitialized")
class Initialized(NamedTuple):
    task: int


@message("PmixFinalized")
class Finalized(NamedTuple):
    task: int


@message("PmixAborted")
class Aborted(NamedTuple):
    """The task is never answered, so that no other can fail on its account before the job is ended."""

    task: int
    status: int


@message("PmixUnsupported")
class Unsupported(NamedTuple):
    """Nor is this request answered."""

    what: str


@message("PmixLogged")
class Logged(NamedTuple):
    """Open MPI leaves it to the server to show its warnings and errors."""

    task: int
    text: bytes


@message("PmixFenceEntered")
class FenceEntered(NamedTuple):
    """All tasks here are in a fence. Fences are released in the order in which they were entered."""

    data: bytes


@message("PmixReleaseFence")
class ReleaseFence(NamedTuple):
    data: bytes  # That of all nodes, joined.
