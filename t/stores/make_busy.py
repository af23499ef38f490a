"""How t/stores/format-1-busy was made: the released wheel ran a busy instance, which then crashed.

The folder is a record of the release, so do not make it again. It holds:

    state/          the state folder, as the crash left it
    cluster/        the jobs of the stand-in for LSF, and the folders that it shared with lwj
    printed.json    what the release printed just before the crash

The instance runs in namespaces of its own, with an invented host name, boot id, environment and date,
so that nothing of the machine gets in. Run this with a Python that has `build` and `hatchling`.
"""

import json
import os
import resource
import shutil
import signal
import socket
import sqlite3
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

RELEASE = "b6f1a50"
SOURCE = Path(__file__).resolve().parents[2]
SAMPLE = SOURCE / "t/stores/format-1-busy"
WORK = Path("/srv/lwj-sample")
START_TIME = 1_700_000_000
UNSHARE = ["unshare", "--map-root-user", "--uts", "--mount", "--pid", "--fork", "--mount-proc"]
ENVIRON = {
    "PATH": f"{WORK}/venv/bin:{WORK}/bin:/usr/bin:/bin",
    "HOME": str(WORK),
    "LWJ_RUNTIME_DIR": f"{WORK}/run",
    "LWJ_LOCK_DIR": f"{WORK}/locks",
    "LWJ_STATE_DIR": f"{WORK}/cluster",
    "LSF_ENVDIR": f"{WORK}/cluster/lsf",
}
JOB_ENVIRON = {"PATH": "/usr/bin:/bin", "HOME": str(WORK), "GREETING": "hello"}
# Where the sample is opened, WORK/hang is missing, so a job that runs again there ends at once.
HANG = f"while test -e {WORK}/hang; do sleep 1; done"


def run(*command, check=True, env=None):
    done = subprocess.run(command, env=env, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    assert not (check and done.returncode), done
    return done


def lwj(*words):
    return run("lwj", *map(str, words)).stdout.strip()


def as_user(*words):
    """Run a command whose environment goes into the store."""
    return run(f"{WORK}/venv/bin/lwj", *words, env=JOB_ENVIRON | {"FLUX_URI": os.environ["FLUX_URI"]})


def submit(name, line, *options):
    """Returns the first id."""
    return int(as_user("submit", "-J", name, *map(str, options), "sh", "-c", line).stdout.split("-")[0])


def submit_to_lsf(name, line, *options):
    """A job without an environment finds LSF through its broker's, wherever the sample is opened."""
    return int(lwj("submit", "-J", name, "--skip-env", "--on=lsf", *options, "sh", "-c", line))


def info(job):
    return json.loads(lwj("info", "--json", job))


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline, lwj("jobs", "--all")
        time.sleep(0.1)


def await_output(job, text):
    wait_until(lambda: text in run("lwj", "logs", str(job)).stdout and info(job)["state"] == "running")
    return job


def await_end(job):
    run("lwj", "wait", str(job), check=False)
    return job


def kill(*pids):
    for number in (signal.SIGSTOP, signal.SIGKILL):
        for pid in pids:
            os.kill(int(pid), number)


def hide_the_machine():
    run("mount", "-t", "tmpfs", "none", WORK.parent)
    WORK.mkdir()
    (WORK / "boot_id").write_text("00000000-0000-4000-8000-000000000000\n")
    run("mount", "--bind", WORK / "boot_id", "/proc/sys/kernel/random/boot_id")
    socket.sethostname("sample-host")
    # Jobs keep their submitter's limits and umask.
    for limit, soft in {resource.RLIMIT_CORE: 0, resource.RLIMIT_STACK: 8 << 20}.items():
        resource.setrlimit(limit, (soft, resource.getrlimit(limit)[1]))
    os.umask(0o022)


def install_the_release():
    run("git", "-C", SOURCE, "archive", "--prefix=release/", "-o", WORK / "release.tar", RELEASE)
    run("tar", "-C", WORK, "-xf", WORK / "release.tar")
    run(sys.executable, "-m", "build", "--wheel", "--no-isolation", "-o", WORK, WORK / "release")
    run(sys.executable, "-m", "venv", WORK / "venv")
    run(WORK / "venv/bin/pip", "install", *WORK.glob("*.whl"))
    (packages,) = WORK.glob("venv/lib/*/site-packages")
    shift = time.time() - START_TIME
    (packages / "date.pth").write_text(
        f"import time; time.time = lambda ns=time.time_ns: ns() / 1e9 - {shift}"
    )
    for folder in ("bin", "cluster/lsf"):
        (WORK / folder).mkdir(parents=True)
    for program in ("bsub", "bjobs", "bkill", "blaunch"):
        (WORK / "bin" / program).symlink_to(WORK / "release/t/engines/lsf")


def add_ended_jobs():
    good = await_end(submit("succeeded", "echo out $CUDA_VISIBLE_DEVICES; echo err >&2", "-g1", "--mem=1G"))
    bad = await_end(submit("exited-3", "echo $FLUX_TASK_RANK; exit 3", "-N2"))
    await_end(submit("after-a-failure", "true", "--after", bad))
    await_end(submit("retried-in-vain", "echo try; exit 4", "--retries=2"))
    await_end(submit("retried-with-success", f"echo try; ! mkdir {WORK}/tried 2>&-", "--retries=2"))
    for suffix, trap in {"": "", "-exit-0": "trap 'echo saved; exit 0' TERM ALRM; "}.items():
        line = f"{trap}echo working; sleep 600 & wait"
        lwj("cancel", job := await_output(submit(f"cancelled{suffix}", line), "working"))
        await_end(job)
        await_end(submit(f"timed-out{suffix}", line, "--walltime=2s"))
    lwj("cancel", submit("cancelled-waiting", "true", "--hold"))
    await_end(submit_to_lsf("lsf-ended", "echo from afar; exit 5"))
    return good


def add_cron_jobs():
    never = "--schedule=R/2200-01-01T00:00:00Z/P1D"
    as_user("cron", "add", "-J", "nightly", never, "sh", "-c", "echo $CHRONOS_JOB_NAME $GREETING")
    as_user("cron", "add", "-J", "report", "--parents=nightly", "echo", "reported")
    as_user(
        "cron", "add", "-J", "off", "--schedule=0 9 1 1 *", "--time-zone=Asia/Tokyo", "--disabled", "true"
    )
    as_user("cron", "add", "-J", "under-way", never, "--hold", "echo", "at last")
    nightly = await_end(int(lwj("cron", "run", "nightly")))
    wait_until(lambda: int(lwj("last")) > nightly)
    await_end(nightly + 1)
    lwj("cron", "run", "under-way")


def add_retry_after_a_lost_rank():
    lwj("drain", 1, "--reason=bad fan")
    job = submit("awaits-retry", f"{HANG}; echo done", "-N2", "--retries=1")
    wait_until(lambda: info(job)["state"] == "running")
    kill(lwj("exec", "-n", "-r2", "lwj", "getattr", "broker.pid"))
    wait_until(lambda: "retrying in" in (info(job)["reason"] or ""))


def add_active_jobs(good):
    """Returns the pid of rank 0's shell."""
    running = await_output(submit("running", f"echo $PPID; {HANG}", "-g1"), "\n")
    await_output(submit("running-with-retry", f"echo try; {HANG}", "--retries=1"), "try")
    stopping = await_output(submit("being-cancelled", f"trap '' TERM; echo deaf; {HANG}"), "deaf")
    lwj("cancel", stopping)
    held = submit("held", "echo $GREETING", "--hold", "--after", good, "--priority=5")
    submit("after-held", "echo second", "--after", held)
    submit("after-running", "true", "--after", running)
    submit("after-any-running", "echo anyway", "--after-any", running)
    submit_to_lsf("lsf-held", "echo sent late", "--hold")
    pending = submit_to_lsf("lsf-pending", "true", "--engine-arg=-H")
    wait_until(lambda: "suspended" in (info(pending)["reason"] or ""))
    await_output(submit_to_lsf("lsf-running", f"echo before; {HANG}; echo after; exit 6"), "before")
    # One core is left. The first jobs end quickly, so the later ones are prefetched.
    first = submit("array", f"echo {{{{index}}}}; test {{{{index}}}} != 3 || {{ {HANG}; }}", "--array=0-15")
    await_output(first + 3, "3")
    lwj("drain", 0, "--gpu=1", "--reason=ECC errors")
    return lwj("logs", running)


def printed():
    jobs = {}
    for job in range(1, int(lwj("last")) + 1):
        logs = run("lwj", "logs", str(job), check=False)
        record = run("kvs", "dir", "-R", f"lwj.{job}").stdout.splitlines()
        jobs[job] = {"info": info(job), "kvs": record, "stdout": logs.stdout, "stderr": logs.stderr}
    listings = {"resources": lwj("resources", "--json"), "cron": lwj("cron", "list", "--json")}
    return {"jobs": jobs} | {name: json.loads(text) for name, text in listings.items()}


def save(before_the_crash):
    shutil.copytree(WORK / "state/spool", SAMPLE / "state/spool")
    shutil.copytree(WORK / "cluster", SAMPLE / "cluster", ignore=shutil.ignore_patterns("calls", "lock"))
    with closing(sqlite3.connect(WORK / "state/store.sqlite")) as store:
        store.execute("VACUUM")  # Closing then folds the write-ahead log in.
        for key in ("follows", "retry-time", "stopping", "engine-line"):
            assert store.execute("SELECT 1 FROM jobs WHERE instr(own, ?)", [key.encode()]).fetchone(), key
    shutil.copy(WORK / "state/store.sqlite", SAMPLE / "state")
    (SAMPLE / "printed.json").write_text(json.dumps(before_the_crash, indent=1) + "\n")


def main():
    if SAMPLE.exists():
        sys.exit(f"{SAMPLE} is a record of the release; leave it as it is")
    if os.getpid() != 1:
        os.execvp("unshare", [*UNSHARE, sys.executable, __file__])
    hide_the_machine()
    install_the_release()
    os.environ.clear()
    os.environ.update(ENVIRON)
    os.chdir("/")
    (WORK / "hang").touch()
    (WORK / "slow.toml").write_text("jobs.kill-grace = 600\n")
    resources = ["--size=3", "--cores=4", "--gpus=2", "--mem=8G"]
    places = [f"--state-dir={WORK}/state", f"--config={WORK}/slow.toml"]
    os.environ["FLUX_URI"] = lwj("start", "--detach", *resources, *places)

    good = add_ended_jobs()
    add_cron_jobs()
    add_retry_after_a_lost_rank()
    shell = add_active_jobs(good)
    before_the_crash = printed()
    kill(lwj("getattr", "broker.pid"), shell)

    # The job that runs on LSF ends while no broker is there.
    (WORK / "hang").unlink()
    wait_until(lambda: not any('"RUN"' in job.read_text() for job in WORK.glob("cluster/lsf/*.json")))
    save(before_the_crash)


if __name__ == "__main__":
    main()
