"""`lwj web` and a real headless Chromium, for the tests, the benchmark and the manual's pictures."""

import os
import shutil
import subprocess
from contextlib import contextmanager

from playwright.sync_api import sync_playwright

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
# Without these it calls its makers.
_OFFLINE = [
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


@contextmanager
def chromium():
    with sync_playwright() as playwright:
        options = ["--disable-gpu", "--no-first-run", "--no-proxy-server", *_OFFLINE]
        with playwright.chromium.launch(executable_path=CHROMIUM, args=options) as browser:
            yield browser


class WebServer:
    def __init__(self, process):
        self.process = process
        self.link = process.stdout.readline().strip()
        self.url, _, self.token = self.link.partition("/#token=")
        self.port = self.url.rpartition(":")[2]

    def link_to(self, path):
        return f"{self.url}{path}#token={self.token}"


@contextmanager
def lwj_web(*options, **environ):
    command = ["lwj", "web", *options]
    with subprocess.Popen(command, env=os.environ | environ, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield WebServer(process)
        finally:
            process.terminate()
    assert process.returncode == 0
