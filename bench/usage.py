"""What an instance's processes have used, from /proc."""

import re
from pathlib import Path

from measure import output


def broker_pid() -> str:
    return output("lwj", "getattr", "broker.pid")


def family(pid: str) -> list[str]:
    """A process, and then all of its descendants."""
    threads = Path("/proc", pid).glob("task/*/children")
    children = [child for thread in threads for child in thread.read_text().split()]
    return [pid, *(member for child in children for member in family(child))]


def cpu_milliseconds(*pids: str) -> float:
    return sum(int(Path("/proc", pid, "schedstat").read_text().split()[0]) for pid in pids) / 1e6


def megabytes(*pids: str, peak: bool = False) -> float:
    pattern = r"VmHWM:\s*(\d+)" if peak else r"VmRSS:\s*(\d+)"
    return sum(int(re.search(pattern, Path("/proc", pid, "status").read_text())[1]) for pid in pids) / 1024


def instance_megabytes() -> float:
    return megabytes(*family(broker_pid()))
