"""Keeping the user's Python environment out of lwj's own processes.

Those are started as `python -EP isolated.py MODULE ARG...`. Python then ignores its variables and the working
folder, and this script makes sure that MODULE is still found. The variables stay in the environment, for the
programs that lwj runs. A running job shell restarts its broker by this file's path, so do not move it.
"""

import os
import sys


def python_command(module: str, *words: str, python: str | None = None) -> list[str]:
    """The command line that runs one of lwj's modules, on this Python or on another that has lwj."""
    if python:  # Only it knows where its lwj is, and it may need PYTHONPATH for that.
        return [python, "-P", "-m", "lwj.isolated", module, *words]
    flags = "-EPs" if sys.flags.no_user_site else "-EP"
    return [sys.executable, flags, "-X", "utf8", os.path.abspath(__file__), module, *words]


def clean_path() -> None:
    """Keep only those folders of PYTHONPATH that hold installed packages, and let them hide nothing.

    They come last, so a plug-in is found there. If lwj itself was found there, as with a site's environment
    module, its dependencies are there too, and they come directly after the standard library.
    """
    home = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
    entries = os.environ.get("PYTHONPATH", "").split(os.pathsep)
    named = [os.path.abspath(entry) for entry in entries]
    standard = os.path.dirname(os.__file__)
    own = [folder for folder in sys.path if folder not in named or folder.startswith(standard)]
    # A relative entry stands for another folder in each process.
    installed = [
        os.path.normpath(entry) for entry in entries if os.path.isabs(entry) and _has_packages(entry)
    ]
    if home in own:
        sys.path[:] = [*own, *installed]
    else:
        site = [folder for folder in own if folder.endswith("-packages")]
        sys.path[:] = [*(folder for folder in own if folder not in site), home, *installed, *site]


def _has_packages(folder: str) -> bool:
    try:
        names = os.listdir(folder)
    except OSError:
        return False
    return any(name.endswith(".dist-info") or _is_part_of_lwj(folder, name) for name in names)


def _is_part_of_lwj(folder: str, name: str) -> bool:
    return name.startswith("lwj_") and os.path.exists(f"{folder}/{name}/__init__.py")


if __name__ == "__main__":
    import runpy

    clean_path()
    del sys.argv[0]
    runpy.run_module(sys.argv[0], run_name="__main__")
