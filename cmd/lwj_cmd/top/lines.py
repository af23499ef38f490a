"""The lines of `lwj top`. They are built from pieces and never parsed, so users' text is never markup."""

import shlex
from collections.abc import Mapping

from rich.text import Text

from lwj.client import Body
from lwj.errors import counted, printable
from lwj.job import outcome, states, templates
from lwj.units import format_size, plain
from lwj_cmd import job_text, ranks
from lwj_cmd.job_text import NOTHING
from lwj_cmd.top.feed import Row, Snapshot

BLUE, CYAN, GREEN, YELLOW, RED, PURPLE = "#7aa2f7", "#7dcfff", "#9ece6a", "#e0af68", "#f7768e", "#bb9af7"
DIM, TRACK = "#7982a9", "#33384f"
WIDE = 110  # A narrower terminal gets fewer columns.
MOST_GPUS = 64  # With more, those of a worker are only summed up in its line.

_GPU_COLOURS = {"free": GREEN, "booked": CYAN, "busy": YELLOW, "held": YELLOW}
_JOB_TITLES = ("ID", "STATE", "GPUS", "CORES", "MEM", "PRI", "TIME", "NAME", "REASON")
_GPU_TITLES = ("GPU", "MODEL", "BOOKED", "USED", "UTIL", "JOBS")
_WORKER_TITLES = ("WORKER", "STATE", "CORES", "GPUS", "TIME LEFT", "NOTE")
_WORKER_COLOURS = {"up": GREEN, "leaving": YELLOW, "cleaning": YELLOW}


def summary(seen: Snapshot, width: int) -> Text:
    line = Text.assemble((" lwj top", f"bold {BLUE}"))
    for word, colour in (("running", CYAN), ("waiting", YELLOW), ("ended", GREEN)):
        line.append(f"   {seen.counts[word]:,}", f"bold {colour}").append(f" {word}", DIM)
    if seen.lost:
        line.append(f"   {counted(len(seen.lost), 'lost rank')}", f"bold {RED}")
    if count := len(ranks.workers([*seen.ranks, *seen.unavailable])):
        line.append(f"   {counted(count, 'worker')}", f"bold {BLUE}")
    if not seen.ranks:
        return line.append("   no node runs jobs now", YELLOW) if seen.unavailable else line
    totals = {
        key: sum(rank[key] for rank in seen.ranks) for key in ("cores", "free_cores", "mem", "free_mem")
    }
    cores, mem = plain(round(totals["cores"] - totals["free_cores"], 3)), totals["mem"] - totals["free_mem"]
    size = 10 if width >= WIDE else 0
    allocated = Text.assemble(
        ("cores ", DIM),
        _bar(cores, totals["cores"], size, BLUE),
        f"{cores}/{totals['cores']}",
        ("   memory ", DIM),
        _bar(mem, totals["mem"], size, BLUE),
        f"{format_size(mem)}/{format_size(totals['mem'])} ",
    )
    gap = width - line.cell_len - allocated.cell_len
    return line + " " * gap + allocated if gap > 1 else line


def gpus(seen: Snapshot, width: int) -> list[Text]:
    """The titles, then a line for each GPU."""
    jobs = {row.job["id"]: row.job for row in seen.rows}
    size = 16 if width >= WIDE else 8
    has_room = sum(len(rank["gpus"]) for rank in seen.ranks) <= MOST_GPUS
    shown = [rank for rank in seen.ranks if has_room or not rank.get("name")]
    has_workers = bool(ranks.workers(seen.ranks))
    rows = [
        [
            Text(
                printable(
                    f"{ranks.name(rank)}/{gpu['name']}" if seen.ranks[1:] or has_workers else gpu["name"]
                ),
                "bold",
            ),
            Text(printable(gpu["model"] or NOTHING)),
            _bar(gpu["booked"], 1, size, BLUE) + _allocated(gpu),
            _used(gpu, size),
            Text(job_text.percent(gpu["utilization"]), YELLOW if gpu["idle_jobs"] else ""),
            _holders(gpu, rank, jobs),
        ]
        for rank in shown
        for gpu in rank["gpus"]
    ]
    most = {"GPU": width // 3 if has_workers else 14, "MODEL": width // 6}
    for title, key in (("MODEL", "model"), ("USED", "used_memory"), ("UTIL", "utilization")):
        if all(gpu[key] is None for rank in shown for gpu in rank["gpus"]):
            most[title] = 0
    return _aligned(_GPU_TITLES, rows, most) if rows else []


def workers(seen: Snapshot, width: int) -> list[Text]:
    """The titles, then a line for each worker. Those that take no jobs come first, to be in view."""
    listed = ranks.workers([*seen.unavailable, *seen.ranks])
    size = 10 if width >= WIDE else 5
    rows = [_worker_cells(each, size) for each in sorted(listed, key=lambda each: each["state"] == "up")]
    return _aligned(_WORKER_TITLES, rows, {"WORKER": width // 3}) if rows else []


def _worker_cells(worker: Body, size: int) -> list[Text]:
    def allocated(part: float, whole: int) -> Text:
        if not whole or worker["state"] == "unreachable":
            return Text(NOTHING, DIM)
        return _bar(part, whole, size, BLUE).append(f"{plain(round(part, 3))}/{whole}")

    troubled = (f"GPU {gpu['name']} {gpu['state']}" for gpu in worker["gpus"] if gpu["reason"])
    return [
        Text(printable(worker["name"]), "bold"),
        Text(worker["state"], _WORKER_COLOURS.get(worker["state"], RED)),
        allocated(worker["cores"] - worker["free_cores"], worker["cores"]),
        allocated(sum(gpu["booked"] for gpu in worker["gpus"]), len(worker["gpus"])),
        Text(ranks.time_left(worker)),
        Text(printable(worker["reason"] or ", ".join(troubled)), DIM),
    ]


def jobs(seen: Snapshot, width: int) -> list[Text]:
    """The titles, then a line for each row."""
    most = {"NAME": width // 4} if width >= WIDE else {"NAME": width // 5, "CORES": 0, "MEM": 0}
    return _aligned(_JOB_TITLES, [_job_cells(row) for row in seen.rows], most)


def left_out(seen: Snapshot) -> str:
    open_rows = [row for row in seen.rows if row.job["state"] not in states.ENDED]
    shown = sum(row.array["waiting"] if row.array else 1 for row in open_rows)
    more = seen.counts["running"] + seen.counts["waiting"] - shown
    return f"{more:,} more: see lwj jobs --all" if more > 0 else ""


def about(row: Row) -> list[Text]:
    """What stands above a job's output: its command, and whatever is cut short in its row."""
    job = row.job
    known = {} if row.array or job["array_index"] is None else {"index": job["array_index"]}
    known |= {} if row.array else job["params"] or {}
    command = shlex.join(templates.fill(word, known) for word in job["cmdline"] or ())
    lines = [Text(f"$ {printable(command)}", DIM)]
    notes = dict.fromkeys(filter(None, (job["reason"], *(job["errors"] or ()))))
    return lines + [Text(printable(note), RED if job["exit_code"] else YELLOW) for note in notes]


def _job_cells(row: Row) -> list[Text]:
    job = row.job
    name = Text(job_text.title(job, 200))
    if row.array:
        name = Text.assemble((f"▸ {row.array['waiting']:,} x ", YELLOW), name)
    else:
        name.append(job_text.index(job), DIM)
    return [
        Text(row.ids, "bold"),
        _state(job),
        Text(job_text.gpus(job)),
        Text(str(job["ncores"])),
        Text(format_size(job["mem"]) if job["mem"] else NOTHING),
        Text(str(job["priority"]), "" if job["priority"] else DIM),
        Text(job_text.runtime(job)),
        name,
        Text(printable(job["reason"] or ""), DIM),
    ]


def _state(job: Body) -> Text:
    state = job["state"]
    if state in states.STARTED:
        return Text(f"● {state}", CYAN)
    if state in states.WAITING:
        return Text("○ held", PURPLE) if job["hold"] else Text(f"○ {state}", YELLOW)
    if job["outcome"] == outcome.SUCCEEDED:
        return Text(f"✓ {job['outcome']}", GREEN)
    if job["outcome"] == outcome.FAILED and state == states.COMPLETE:
        return Text(f"✗ exit {job['exit_code']}", RED)
    return Text(f"✗ {job['outcome']}", DIM if job["outcome"] == outcome.CANCELLED else RED)


def _allocated(gpu: Body) -> str:
    if gpu["memory"]:
        return f"{format_size(round(gpu['booked'] * gpu['memory']))}/{format_size(gpu['memory'])}"
    return f"{gpu['booked']:.0%}"


def _used(gpu: Body, size: int) -> Text:
    used, memory = gpu["used_memory"], gpu["memory"]
    if used is None or not memory:
        return Text(NOTHING, DIM)
    is_over_share = 0 < gpu["booked"] * memory < used
    return _bar(used, memory, size, RED if is_over_share else GREEN) + format_size(used)


def _holders(gpu: Body, rank: Body, jobs: Mapping[int, Body]) -> Text:
    parts = [
        Text.assemble((str(held), f"bold {CYAN}"), f" {job_text.title(jobs[held])}" if held in jobs else "")
        for held in gpu["jobs"]
    ]
    state, reason = (rank["state"], rank["reason"]) if rank["reason"] else (gpu["state"], ranks.gpu_note(gpu))
    if state == "booked" and reason:
        parts.append(Text(printable(reason), YELLOW))
    elif reason or not parts:
        parts.append(Text(printable(f"{state}: {reason}" if reason else state), _GPU_COLOURS.get(state, RED)))
    return Text("  ").join(parts)


def _bar(part: float, whole: float, size: int, colour: str) -> Text:
    filled = min(size, max(1, round(size * part / whole))) if part and whole else 0
    return Text.assemble(("━" * filled, colour), ("─" * (size - filled), TRACK), " " if size else "")


def _aligned(titles: tuple[str, ...], rows: list[list[Text]], most: Mapping[str, int]) -> list[Text]:
    """Lay cells out in columns. `most` limits their widths by title, and 0 leaves one out."""
    table = [[Text(title, f"bold {DIM}") for title in titles], *rows]
    for title, column in zip(titles[:-1], zip(*table, strict=True), strict=False):
        width = max(cell.cell_len for cell in column)
        for cell in column:
            cell.truncate(min(width, most.get(title) or width), overflow="ellipsis", pad=True)
    shown = [place for place, title in enumerate(titles) if most.get(title) != 0]
    return [Text("  ").join(row[place] for place in shown) for row in table]
