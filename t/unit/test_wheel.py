"""The wheel carries all that lwj needs, and runs far from the checkout."""

import os
import subprocess
import sys
import sysconfig
import venv
import zipfile
from pathlib import Path

import msgpack
import pytest

SOURCE = Path(__file__).resolve().parents[2]
LEARN = """
from importlib.metadata import entry_points
history = entry_points(group="lwj.evaluators")["history"].load()()
history.report({"name": "fit", "ntasks": 1, "nnodes": 1, "outcome": "succeeded", "peak_mem": 400 << 20})
print(history.evaluate({"name": "fit"})["mem"])
"""


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    """Built from the source distribution, as pip would, but with no need of a network."""
    folder = tmp_path_factory.mktemp("dist")
    subprocess.run([sys.executable, "-m", "build", "--no-isolation", "-o", folder, SOURCE], check=True)
    return next(folder.glob("*.whl"))


def test_wheel_has_every_lua_module(wheel):
    packed = {Path(name).name for name in zipfile.ZipFile(wheel).namelist()}
    assert {"wreck.lua"} <= {path.name for path in (SOURCE / "bindings/lua").rglob("*.lua")} <= packed


def test_wheel_has_the_web_page(wheel):
    package = SOURCE / "bindings/http"
    files = {str(path.relative_to(package)) for path in package.glob("lwj_http/page/**/*") if path.is_file()}
    assert {"lwj_http/page/vendor/preact/LICENSE"} <= files <= set(zipfile.ZipFile(wheel).namelist())


def test_installed_wheel_runs_the_demo(wheel, tmp_path):
    venv.create(tmp_path)
    scripts = tmp_path / "bin"
    install = ["--python", scripts / "python", "install", "--no-index", "--no-deps", "--no-compile", wheel]
    subprocess.run([sys.executable, "-m", "pip", *install], check=True)
    # Borrow the dependencies. The new environment's own lwj comes first, and .pth files there are not read.
    packages = Path(sysconfig.get_path("purelib", "venv", {"base": tmp_path}))
    (packages / "dependencies.pth").write_text(str(Path(msgpack.__file__).parents[1]))

    def run(*command):
        environment = {"PATH": f"{scripts}:/usr/bin:/bin", "HOME": str(tmp_path)}
        environment |= {name: os.environ[name] for name in ("LWJ_LOCK_DIR", "LWJ_RUNTIME_DIR")}
        return subprocess.check_output(
            command, cwd=tmp_path, env=environment, stdin=subprocess.DEVNULL, text=True
        )

    assert run("python", "-c", "import lwj_broker; print(lwj_broker.__file__)").startswith(str(packages))
    assert run("python", "-c", LEARN) == f"{500 << 20}\n"
    printed = run("lwj", "start", "--gpus", "8", "sh", SOURCE / "examples/demo.sh")
    assert sorted(printed.splitlines()) == ["8", "task 0 has 0,1,2,3,4,5,6,7", "task 1 has 0,1,2,3,4,5,6,7"]
    assert run("lwj", "start", "lwj", "lua", "-e", "print(type(require 'wreck'))") == "table\n"
