"""What `lwj web` costs the jobs that it shows, and what a million jobs cost it. The browser is Chromium."""

import sys
import time
from contextlib import ExitStack, contextmanager
from functools import cache
from pathlib import Path

from measure import CORES, MissingError, alternate, array_rate, instance, require, row, run

sys.path.append(str(Path(__file__).resolve().parents[1] / "t"))

MILLION = 1_000_000
# By address, what shows that the view is complete.
VIEWS = {"/": ".tiles", "/timeline": ".lanes", "/jobs": "tbody", "/jobs/1": ".log", "/sweeps/2": "tbody"}


@contextmanager
def tools():
    """A browser, and the function that starts a server."""
    require("chromium")
    try:
        from browser import chromium, lwj_web
    except ModuleNotFoundError as error:
        raise MissingError(f"no module {error.name}") from None
    with chromium() as browser:
        yield browser, lwj_web


@contextmanager
def showing(browser, web, path):
    """Each page has a context of its own, as in another person's browser. Yields its milliseconds to load."""
    with browser.new_context() as context:
        page = context.new_page()
        began = time.perf_counter()
        page.goto(web.link_to(path))
        page.wait_for_function("selector => document.querySelector(selector)", arg=VIEWS[path])
        yield (time.perf_counter() - began) * 1000


@row("Short jobs while five web pages are open, whose browser shares the cores", "none open", at_least=0.95)
def watched(effort):
    count = effort.of(10_000 * CORES)
    with instance(), tools() as (browser, lwj_web), lwj_web() as web:

        def with_pages():
            with ExitStack() as pages:
                for path in VIEWS:
                    pages.enter_context(showing(browser, web, path))
                return settled_rate()

        def settled_rate():
            time.sleep(6)  # A browser is busy for a while after it has opened or closed a page.
            return array_rate(count)

        array_rate(count)
        return alternate(with_pages, settled_rate, 5, "jobs/s")


@cache
def first_views(effort):
    """Of the million, a few thousand have run and the rest wait. Each view is loaded with an empty cache."""

    def milliseconds(web, path):
        with showing(browser, web, path) as elapsed:
            return elapsed

    with ExitStack() as stack:
        browser, lwj_web = stack.enter_context(tools())
        servers = []
        for count in (effort.of(MILLION), 10):
            stack.enter_context(instance())
            ran = min(count // 2, 5000)
            run("lwj", "submit", "--wait", "--array", f"1-{ran}", "/bin/true")
            run("lwj", "submit", "-c", str(CORES), "sleep", "3600")
            run("lwj", "submit", "--array", f"3-{count - ran}", "/bin/true")
            servers.append(stack.enter_context(lwj_web()))
        return {
            path: alternate(*(lambda web=web, path=path: milliseconds(web, path) for web in servers), 7)
            for path in ("/", "/jobs")
        }


def _declare(view, path):
    work = f"A million jobs: the web page's first view of {view}"
    row(work, "ten jobs", at_most=2, full=True)(lambda effort: first_views(effort)[path])


_declare("the overview", "/")
_declare("the jobs", "/jobs")
