"""The state of an instance that had no `--state-dir`, and ended with results that nobody had seen."""

import os
import shutil
import time

from lwj import places


def root() -> str:
    return os.path.join(places.state_root(), "kept")


def new_folder() -> str:
    return os.path.join(root(), f"{time.strftime('%Y%m%d-%H%M%S')}-{os.urandom(2).hex()}")


def folders() -> list[str]:
    """Oldest first."""
    return (
        [os.path.join(root(), name) for name in sorted(os.listdir(root()))] if os.path.isdir(root()) else []
    )


def keep(state_dir: str, folder: str) -> str:
    """Move the state there, and return a line that says where it is."""
    try:
        os.makedirs(places.state_root(), 0o700, exist_ok=True)
        os.makedirs(root(), 0o700, exist_ok=True)
        shutil.move(state_dir, folder)
    except OSError:
        folder = state_dir
    return notice(folder)


def notice(folder: str) -> str:
    import shlex

    return f"results that nobody has seen are kept; see lwj --state-dir {shlex.quote(folder)} jobs"
