"""For Python tests, what `wait_until` is to the shell tests."""

import os
import time


def wait_until(condition):
    deadline = time.monotonic() + float(os.environ.get("TEST_PATIENCE", 120))
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)
