"""Let pytest run the shell test files, and give Python tests a private world and instance."""

import os
import re
import signal
import subprocess
import tempfile
from pathlib import Path
from unittest import mock

import pytest
from hypothesis import HealthCheck, settings
from supervisor import INTERRUPTS, private_environment

# The same examples on every run, and no result that depends on the machine's speed.
settings.register_profile(
    "lwj", deadline=None, derandomize=True, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("lwj")


def pytest_configure():
    """A run in the background or under nohup ignores signals, and so would all that the tests start."""
    for number in (*INTERRUPTS, signal.SIGQUIT):
        if signal.getsignal(number) == signal.SIG_IGN:
            signal.signal(number, lambda *_: None)  # Unlike ignoring, this does not pass to children.


def pytest_collect_file(file_path, parent):
    return ShellFile.from_parent(parent, path=file_path) if file_path.suffix == ".t" else None


def pytest_collection_modifyitems(items):
    """Longest first, so that parallel workers end together. A file's size stands for its duration."""

    def weight(item):
        script = item.path.read_bytes() if isinstance(item, ShellTests) else b""
        return b"engines/common.sh" in script, len(script)  # Waiting for an engine takes few lines.

    items.sort(key=weight, reverse=True)


class ShellFile(pytest.File):
    def collect(self):
        yield ShellTests.from_parent(self, name=self.path.stem)


class ShellTests(pytest.Item):
    """All the tests of one file: they share an instance and run in order."""

    obj = None  # pytest-trio looks for a function in every item

    def runtest(self):
        with tempfile.TemporaryDirectory() as root:
            environment = private_environment(Path(root))
            ran = subprocess.run(
                [self.path], env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
            )
        report = ran.stdout.decode(errors="replace")
        plan = re.search(r"^1\.\.(\d+)(?: # SKIP (.*))?$", report, re.MULTILINE)
        if ran.returncode or not plan:
            pytest.fail(re.sub(r"(?m)^ok .*\n", "", report) or "no TAP output", pytrace=False)
        if plan[1] == "0":
            pytest.skip(plan[2] or "no tests")

    def reportinfo(self):
        return self.path, 0, self.path.name


@pytest.fixture(scope="module", autouse=True)
def private_world(tmp_path_factory):
    """Keep each module of Python tests away from the developer's instance, settings and GPU masks."""
    tmp_path_factory.getbasetemp()  # Otherwise it may be made in this module's TMPDIR, which is removed.
    with (
        tempfile.TemporaryDirectory(prefix="lwj-t.", dir="/tmp") as root,
        mock.patch.dict(os.environ, private_environment(Path(root)), clear=True),
    ):
        yield


@pytest.fixture(scope="module")
def start_instance(private_world):
    """A function from `lwj start` options to a new instance's URI. All stop when the module ends."""
    started = []

    def start(*options):
        started.append(subprocess.check_output(["lwj", "start", "--detach", *options], text=True).strip())
        return started[-1]

    yield start
    for uri in started:
        # A test may have stopped it already.
        subprocess.run(["lwj", "stop", "--force"], env=os.environ | {"FLUX_URI": uri}, check=False)


@pytest.fixture(scope="module")
def instance(request, start_instance):
    """The URI, also in FLUX_URI, of an instance that the module shares. Its LWJ_START lists the options."""
    uri = start_instance(*getattr(request.module, "LWJ_START", ["--cores", "4"]))
    with mock.patch.dict(os.environ, FLUX_URI=uri):
        yield uri
