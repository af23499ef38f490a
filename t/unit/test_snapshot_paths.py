"""Which shell lines a snapshot redirects, leaves alone, or refuses. t2502 runs such jobs."""

import os
import subprocess

import pytest

from lwj.errors import LwjError
from lwj.sweeps.snapshots.freeze import freeze


@pytest.fixture
def frozen(tmp_path, monkeypatch):
    """A function from a command, and the text of run.sh, to the command in a snapshot of ~/project."""
    project = tmp_path / "project"
    for folder in ("src", "scripts", "data"):
        (project / folder).mkdir(parents=True)
    files = {
        "train.py": "",
        ".gitignore": "data",
        "scripts/inner.sh": "python ~/project/train.py",
        "../beside": "",
    }
    for name, text in files.items():
        (project / name).write_text(text)
    subprocess.run(["git", "init", "-q", project], check=True)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("LWJ_SNAPSHOT_DIR", str(tmp_path / "snapshots"))
    monkeypatch.setenv("OLDPWD", str(project / "src"))

    def freeze_command(command, script=""):
        (project / "run.sh").write_text(script)
        request, _ = freeze(
            {"cwd": str(project), "environ": dict(os.environ), "cmdline": command}, {}, [command]
        )
        return [
            word.replace(request["snapshot"], "FROZEN").replace(str(tmp_path), "HOME")
            for word in request["cmdline"]
        ]

    return freeze_command


@pytest.mark.parametrize(
    ("line", "redirected"),
    [
        ("python ~/project/train.py $HOME/.cache", "python FROZEN/train.py $HOME/.cache"),
        ("cat ../beside && cd scripts", "cat HOME/project/../beside && cd scripts"),
        ("cd .. && ls", "cd HOME/project/.. && ls"),
        ("mkdir build && cd build && cmake .. && cd .. && ls", None),
        ("cd scripts; python ../train.py", None),
        ("echo 'wait .. ok'", None),
    ],
)
def test_a_line_is_changed_only_where_it_must_be(frozen, line, redirected):
    assert frozen(["sh", "-c", line])[-1] == (redirected or line)


@pytest.mark.parametrize(
    "script",
    [
        "cd data && ls && cd .. && python train.py",
        'cd "$(dirname "$0")"; mkdir -p $HOME/.cache; cd "$OLDPWD"',
        "export PYTHONPATH=$(pwd)/src:$PYTHONPATH",
        "cat ~/project/data ~/beside  # and not ~/project/train.py",
        "A=x\n" + "A=$A$A\n" * 60,
    ],
)
def test_an_ordinary_script_is_accepted(frozen, script):
    assert frozen(["sh", "run.sh"], script) == ["sh", "run.sh"]


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        ("export PYTHONPATH=$HOME/project/src:$PYTHONPATH", "your own folder"),
        ('source "$(dirname "$0")/scripts/inner.sh"', "inner.sh.*your own folder"),
        ("cd scripts\nbash inner.sh", "inner.sh.*your own folder"),
        ('cd "${PROJECT_DIR:-$HOME/project}"', "your own folder"),
        ("ROOT=$HOME\ncd $ROOT/project", "your own folder"),
        ("cat ../beside", "out of the snapshot"),
        ("cd scripts && cat ../../beside", "out of the snapshot"),
    ],
)
def test_a_script_that_would_leave_the_snapshot_is_refused(frozen, script, cause):
    with pytest.raises(LwjError, match=cause):
        frozen(["sh", "run.sh"], script)
