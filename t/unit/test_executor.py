"""`lwj.Executor`, against a real instance. Those on other hosts are in t4203-pool-hosts.t."""

import concurrent.futures
import gc
import multiprocessing
import os
import signal
import socket
import subprocess
import sys
import textwrap
import threading
import time
from concurrent.futures.process import BrokenProcessPool
from pathlib import Path

import numpy
import pytest
from waiting import wait_until

import lwj
from lwj import limits
from lwj.api.calls import call, connection

LWJ_START = ["--cores", "4", "--gpus", "2"]
pytestmark = pytest.mark.usefixtures("instance")
both_modes = pytest.mark.parametrize("max_workers", [None, 2], ids=["job-per-call", "pool"])
OPEN = ["submitted", "runrequest", "starting", "running", "completing"]


@pytest.fixture(autouse=True)
def quick_workers(monkeypatch):
    """Else each would import pytest, which is this program's script."""
    monkeypatch.setattr(lwj.Executor, "_imports_script", False)
    yield
    assert lwj.jobs(state=OPEN) == []


@pytest.fixture
def gate(tmp_path):
    """A function that notes its arrival, waits for `open`, and returns its process and GPU."""

    def gated():
        (tmp_path / f"arrived.{os.getpid()}").touch()
        while not (tmp_path / "open").exists():
            time.sleep(0.01)
        return os.getpid(), os.environ["CUDA_VISIBLE_DEVICES"]

    class Gate:
        function = staticmethod(gated)
        open = (tmp_path / "open").touch

        def await_arrivals(count):  # noqa: N805
            wait_until(lambda: len(list(tmp_path.glob("arrived.*"))) >= count)

    yield Gate
    Gate.open()


def start_script(folder, source, *words, **how):
    (folder / "program.py").write_text(textwrap.dedent(source))
    command = [sys.executable, "program.py", *map(str, words)]
    return subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, text=True, **how)


def run_script(folder, source, *words):
    with start_script(folder, source, *words) as program:
        printed = program.stdout.read()
    assert program.returncode == 0
    return printed


def test_workers_are_jobs_that_start_as_they_fit_and_stay(gate):
    with lwj.Executor(3, gpus_per_task=1, name="warm") as pool:
        futures = [pool.submit(gate.function) for _ in range(20)]
        gate.await_arrivals(2)
        assert len(lwj.jobs(name="warm", state="submitted")) == 1
        assert futures[-1].job is None
        gate.open()
        seen = {(future.result(), future.job) for future in futures}
    assert sorted(gpu for (_, gpu), _ in seen) == ["0", "1"]
    assert [job.outcome for job in lwj.jobs(name="warm")] == ["succeeded", "succeeded", "cancelled"]
    assert {job for _, job in seen} == set(lwj.jobs(name="warm", state="succeeded"))


def test_a_pool_grows_when_resources_come_free(gate):
    other = lwj.submit(["sleep", "1000"], gpus_per_task=1)
    with lwj.Executor(2, gpus_per_task=1) as pool:
        futures = [pool.submit(gate.function) for _ in range(2)]
        gate.await_arrivals(1)
        other.cancel()
        gate.await_arrivals(2)
        gate.open()
    assert futures[0].job != futures[1].job


def test_an_idle_worker_leaves_and_another_comes_when_needed():
    with lwj.Executor(4, idle_timeout=0.01) as pool:
        first = pool.submit(os.getpid)
        first.result()
        assert first.job.wait() == 0
        assert pool.submit(os.getpid).result() != first.result()


def test_a_worker_leaves_after_its_share_of_calls():
    with lwj.Executor(1, max_tasks_per_child=2) as pool:
        pids = [future.result() for future in [pool.submit(os.getpid) for _ in range(5)]]
    assert [pids.count(pid) for pid in dict.fromkeys(pids)] == [2, 2, 1]


def test_a_pool_that_is_dropped_gives_its_workers_back():
    pool = lwj.Executor(1, idle_timeout=float("inf"))
    future = pool.submit(int)
    future.result()
    del pool
    gc.collect()
    assert future.job.wait() == 0


@both_modes
def test_whatever_goes_wrong_fails_only_its_own_call(max_workers):
    def divide():
        return 1 / 0

    def raise_unpicklable():
        raise ValueError(threading.Lock())

    with lwj.Executor(max_workers) as pool:
        calls = divide, raise_unpicklable, threading.Lock, sys.exit, lambda: os.kill(os.getpid(), 9), int
        raised, odd_error, odd_result, exited, killed, fine = [pool.submit(each) for each in calls]
        odd_argument = pool.submit(print, threading.Lock())
    assert isinstance(raised.exception(), ZeroDivisionError)
    assert "in divide\n    return 1 / 0" in str(raised.exception().__cause__)
    assert "ValueError" in str(odd_error.exception())
    assert isinstance(odd_result.exception(), TypeError)
    assert isinstance(odd_argument.exception(), TypeError)
    assert isinstance(exited.exception(), SystemExit)
    assert isinstance(killed.exception(), lwj.LwjError)
    assert isinstance(killed.exception(), BrokenProcessPool)
    assert f"job {killed.job.id}" in str(killed.exception())
    assert "signal 9" in str(killed.exception())
    assert fine.result() == 0
    with pytest.raises(RuntimeError, match="after shutdown"):
        pool.submit(print)


def test_a_worker_that_runs_out_of_memory_says_so_and_is_replaced():
    with lwj.Executor(1, mem="60M") as pool:
        greedy, modest = pool.submit(lambda: (b"x" * (200 << 20), time.sleep(1000))), pool.submit(int)
    assert "out of memory" in str(greedy.exception())
    assert (modest.result(), greedy.job.outcome) == (0, "out-of-memory")


def test_a_call_is_not_blamed_for_a_worker_that_died_before_reading_it():
    with lwj.Executor(1) as pool:
        pid = pool.submit(os.getpid).result()
        os.kill(pid, signal.SIGSTOP)
        wait_until(lambda: Path(f"/proc/{pid}/stat").read_text().split()[2] == "T")
        future = pool.submit(os.getpid)
        wait_until(future.running)
        os.kill(pid, signal.SIGKILL)
    assert future.result() != pid


@both_modes
@pytest.mark.parametrize(("retries", "runs"), [(None, 1), (1, 2)])
def test_a_call_runs_again_only_with_retries(tmp_path, max_workers, retries, runs):
    def die_once():
        with open(tmp_path / "runs", "a") as log:
            log.write("x")
        return (tmp_path / "runs").stat().st_size > 1 or os._exit(3)

    with lwj.Executor(max_workers, retries=retries) as pool:
        future = pool.submit(die_once)
    assert (tmp_path / "runs").read_text() == "x" * runs
    assert future.result() if retries else "exit code 3" in str(future.exception())


@both_modes
def test_an_initializer_that_raises_breaks_the_pool(max_workers):
    with lwj.Executor(max_workers, initializer=int, initargs=["no model"]) as pool:
        with pytest.raises(BrokenProcessPool, match=r"initializer: ValueError.*no model"):
            pool.submit(int).result()
        with pytest.raises(BrokenProcessPool):
            pool.submit(int).result()


def test_a_worker_is_numbered_and_has_the_start_method_of_its_context():
    from joblib.externals import loky

    def look():
        return len(multiprocessing.current_process()._identity), multiprocessing.get_start_method()

    with lwj.Executor(1, multiprocessing.get_context("spawn")) as pool:
        assert pool.submit(look).result() == (1, "spawn")
    with lwj.Executor(1, loky.backend.get_context("loky")) as pool:
        assert pool.submit(look).result()[1] != "loky"


def test_workers_that_cannot_start_are_not_tried_for_ever():
    with lwj.Executor(1, python="false", name="hopeless") as pool:
        future = pool.submit(int)
    assert "ended before it could take a call: task 0 exited with exit code 1" in str(future.exception())
    assert len(lwj.jobs(name="hopeless")) == 3


@both_modes
def test_every_task_of_a_job_makes_the_call(tmp_path, max_workers):
    def meet(failing):
        rank = os.environ["FLUX_TASK_RANK"]
        subprocess.run(["mktemp", "-p", tmp_path, f"{failing}.XXX"], check=True, capture_output=True)
        while len(list(tmp_path.glob(f"{failing}.*"))) < 2:
            time.sleep(0.01)
        return int("task 1 failed" if rank == failing else rank)

    with lwj.Executor(max_workers, ntasks=2) as pool:
        assert pool.submit(meet, "none").result() == 0
        assert "task 1 failed" in str(pool.submit(meet, "1").exception())


def test_a_task_that_dies_takes_its_worker_along():
    with lwj.Executor(1, ntasks=2) as pool:
        future = pool.submit(lambda: os._exit(3) if os.environ["FLUX_TASK_RANK"] == "1" else time.sleep(1000))
        assert "task 1" in str(future.exception())


@both_modes
def test_calls_that_wait_can_be_cancelled(max_workers, request):
    pool = lwj.Executor(max_workers, hold=True, name=request.node.name)
    first, second = pool.submit(print), pool.submit(print)
    assert first.cancel()
    assert concurrent.futures.wait([first]).done == {first}
    pool.shutdown(cancel_futures=True)
    assert concurrent.futures.wait([second]).done == {second}
    assert second.cancelled()
    assert [job.state for job in lwj.jobs(name=request.node.name)] == ["cancelled"] * 2


def test_cancel_futures_lets_the_running_call_finish(gate):
    pool = lwj.Executor(1)
    running, waiting = pool.submit(gate.function), pool.submit(gate.function)
    gate.await_arrivals(1)
    pool.shutdown(wait=False, cancel_futures=True)
    assert (running.cancel(), waiting.cancelled()) == (False, True)
    gate.open()
    pool.shutdown()
    assert running.result(timeout=0)


@both_modes
def test_chunks_travel_as_one_call(max_workers, request):
    with lwj.Executor(max_workers, max_tasks_per_child=1, name=request.node.name) as pool:
        assert list(pool.map(pow, range(7), [2] * 9, chunksize=4)) == [n * n for n in range(7)]
    assert len(lwj.jobs(name=request.node.name)) == 2


@both_modes
def test_dask_takes_it_as_a_scheduler(max_workers):
    import dask

    with lwj.Executor(max_workers) as pool:
        job_id = dask.delayed(lambda: int(os.environ["FLUX_JOB_ID"]))().compute(scheduler=pool)
    assert lwj.Job(job_id).outcome == "succeeded"


@both_modes
def test_values_larger_than_the_store_takes_never_reach_it(max_workers):
    def stored():
        folder = subprocess.check_output(["lwj", "getattr", "statedir"], text=True).strip()
        return sum(path.stat().st_size for path in Path(folder).rglob("*") if path.is_file())

    def negate(array):
        array *= -1
        return array, b"x" * (1 << 20)

    before, array = stored(), numpy.arange(limits.VALUE_BYTES // 8 + 1000)
    with lwj.Executor(max_workers) as pool:
        negated, padding = pool.submit(negate, array).result()
        frozen = numpy.frombuffer(b"\1" * 8, "int8")
        assert pool.submit(negate, frozen).result()[0].tolist() == [-1] * 8
    assert numpy.array_equal(negated, -array)
    assert (negated.flags.writeable, len(padding)) == (True, 1 << 20)
    assert stored() - before < 8 << 20


def test_calls_are_pickled_at_once_until_they_hold_too_much(gate, monkeypatch):
    monkeypatch.setattr(call, "PICKLED_CALLS_BYTES", 1 << 20)
    array = numpy.zeros(1 << 20, "int8")
    with lwj.Executor(1) as pool:
        pool.submit(gate.function)
        early, late = pool.submit(numpy.max, array), pool.submit(numpy.max, array)
        array += 1
        gate.open()
        assert (early.result(), late.result()) == (0, 1)
        assert pool._workers._packer._held == 0


SPAWN_PROGRAM = """
    import concurrent.futures, dataclasses, decimal, functools, multiprocessing, sys, threading
    from multiprocessing.shared_memory import SharedMemory
    import lwj

    decimal.getcontext().prec = 3
    LOCK, CACHE, model = threading.Lock(), {}, None

    @dataclasses.dataclass
    class Point:
        x: int

    class Refusal(Exception):
        pass

    @functools.cache
    def double(n):
        return 2 * n

    def load(name, its_queue, its_counter):
        global model, queue, counter
        model, queue, counter, CACHE["name"] = name.upper(), its_queue, its_counter, name

    def use_initializer(point):
        with LOCK, counter.get_lock():
            counter.value += 1
        queue.put("queued")
        return model, CACHE["name"], isinstance(point, Point), Point(double(point.x))

    def use_imports(shared, name):
        shared["argv"] = sys.argv[2]
        memory = SharedMemory(name)
        memory.buf[0] = 7
        memory.close()
        with LOCK:
            raise Refusal(str(decimal.Decimal(1) / 3))

    if __name__ == "__main__":
        kind, spawn = eval(sys.argv[1]), multiprocessing.get_context("spawn")
        queue, counter, memory = spawn.Queue(), spawn.Value("i"), SharedMemory(create=True, size=1)
        with kind(mp_context=spawn, initializer=load, initargs=("net", queue, counter)) as pool:
            *seen, point = pool.submit(use_initializer, Point(2)).result()
            print(*seen, point == Point(4), queue.get(), counter.value)
        with spawn.Manager() as manager, kind(mp_context=spawn) as pool:
            shared = manager.dict()
            error = pool.submit(use_imports, shared, memory.name).exception()
            print(isinstance(error, Refusal), error, shared["argv"], memory.buf[0])
        memory.unlink()
"""


@pytest.mark.parametrize(
    "kind", ["concurrent.futures.ProcessPoolExecutor", "lwj.Executor", "functools.partial(lwj.Executor, 2)"]
)
def test_a_program_for_spawn_works_the_same(tmp_path, kind):
    assert (
        run_script(tmp_path, SPAWN_PROGRAM, kind, "word") == "NET net True True queued 1\nTrue 0.333 word 7\n"
    )


def test_a_job_for_each_call_sees_the_globals_as_they_are_now(tmp_path):
    source = """
        import lwj
        CONFIG = {}

        class Model:
            def rate(self):
                return CONFIG["rate"], scale

        def train():
            return Model(), Model().rate()

        if __name__ == "__main__":
            CONFIG["rate"], scale = 0.1, 2
            model, seen = lwj.Executor().submit(train).result()
            scale = 3
            print(seen, isinstance(model, Model), model.rate())
    """
    assert run_script(tmp_path, source) == "(0.1, 2) True (0.1, 3)\n"


def test_without_a_guard_workers_keep_what_they_have_loaded(tmp_path):
    source = """
        import lwj
        model, cache, lazy, scale = None, {}, None, 1

        def load():
            global model
            model, cache["key"] = "model", "cached"

        def predict():
            global lazy
            lazy = lazy or f"first at {scale}"
            print(model, cache["key"], lazy, scale)

        with lwj.Executor(1, initializer=load) as pool:
            pool.submit(predict).result()
            scale = 2
            pool.submit(predict)
        lwj.Executor(1).submit(print, "the exit waits for this")
    """
    printed = "model cached first at 1 1\nmodel cached first at 1 2\nthe exit waits for this\n"
    assert run_script(tmp_path, source) == printed


def test_a_lock_of_the_fork_method_is_refused_by_name():

    with lwj.Executor(1, initializer=print, initargs=[multiprocessing.get_context("fork").Lock()]) as pool:
        assert "get_context('spawn')" in str(pool.submit(int).exception())


@both_modes
@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGINT])
def test_the_jobs_of_a_caller_that_is_killed_or_interrupted_end(tmp_path, max_workers, number, request):
    source = f"""
        import os, signal, sys, time, lwj
        signal.signal(signal.SIGINT, signal.default_int_handler)

        def hog():
            open("busy", "w").close()
            sum(range(1 << 60))  # It never lets another thread run.

        pool = lwj.Executor({max_workers}, gpus_per_task=2, name={request.node.name!r})
        futures = [pool.submit(hog) for _ in range(2)]
        if os.fork() == 0:
            sys.stdin.read()
            os._exit(0)
        print(flush=True)
        futures[0].result()
    """
    with start_script(tmp_path, source, stdin=subprocess.PIPE, stderr=subprocess.DEVNULL) as program:
        program.stdout.readline()
        wait_until((tmp_path / "busy").exists)
        program.send_signal(number)
        jobs = lwj.jobs(name=request.node.name)
        assert [(bool(job.wait()), job.outcome) for job in jobs] == [(True, "cancelled")] * 2
    assert number == signal.SIGINT or "program that submitted this job has gone" in jobs[-1].info()["reason"]
    again = subprocess.run(["lwj", "rerun", str(jobs[0].id)], capture_output=True, text=True)
    assert (again.returncode, "run that program again" in again.stderr) == (1, True)
    assert sorted(os.listdir(tmp_path)) == ["busy", "program.py"]


def test_lwj_start_keeps_nothing_that_the_program_has_seen():
    source = """if True:
        import os, lwj
        with lwj.Executor(1) as pool:
            pool.submit(print, "shown").result(), pool.submit(os._exit, 1).exception()
    """
    ran = subprocess.run(["lwj", "start", sys.executable, "-c", source], capture_output=True, text=True)
    assert (ran.returncode, ran.stdout, ran.stderr) == (0, "shown\n", "")


@both_modes
def test_a_call_outlasts_a_restart_of_the_broker(start_instance, monkeypatch, tmp_path, gate, max_workers):
    with monkeypatch.context() as patch:
        patch.setenv("FLUX_URI", start_instance("--state-dir", tmp_path / "state", "--gpus", "1"))
        with lwj.Executor(max_workers, gpus_per_task=1) as pool:
            running, waiting = pool.submit(gate.function), pool.submit(gate.function)
            gate.await_arrivals(1)
            subprocess.run(["lwj", "restart"], check=True)
            gate.open()
    assert (running.result()[1], waiting.result()[1]) == ("0", "0")


def test_a_callback_may_submit_and_shut_down():
    pool, results = lwj.Executor(1), []

    def again(future):
        results.append(pool.submit(abs, -2))
        pool.shutdown()

    pool.submit(int).add_done_callback(again)
    wait_until(lambda: results)
    assert results[0].result() == 2
    pool.shutdown()


@both_modes
def test_an_instance_that_ends_fails_the_future(start_instance, monkeypatch, max_workers):
    with monkeypatch.context() as patch:
        patch.setenv("FLUX_URI", start_instance())
        future = lwj.Executor(max_workers, hold=True).submit(print)
        subprocess.run(["lwj", "stop", "--force"], check=True)
    assert isinstance(future.exception(), lwj.LwjError)


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can be another user")
def test_another_user_is_neither_served_nor_believed():
    def as_nobody(action):
        os.seteuid(65534)
        try:
            action()
        finally:
            os.seteuid(0)

    pool = lwj.Executor(hold=True)
    job = pool.submit(print).job
    with socket.socket(socket.AF_UNIX) as stranger:
        address = connection.address_of(job.info()["cmdline"][-2])
        code = f"import socket; s = socket.socket(socket.AF_UNIX); s.connect({address!r}); print(s.recv(1))"
        ran = subprocess.run(
            [sys.executable, "-c", f"import socket, os; os.seteuid(65534); {code}"], capture_output=True
        )
        assert ran.stdout == b"b''\n"
        pool.shutdown(cancel_futures=True)
        stranger.bind(connection.address_of("taken"))
        as_nobody(stranger.listen)
        assert connection.SocketStream.dial("taken") is None


@pytest.mark.parametrize(
    ("options", "error", "named"),
    [
        ({"max_workers": 0}, ValueError, "max_workers"),
        ({"max_workers": "2"}, TypeError, "integer"),
        ({"max_tasks_per_child": 0}, ValueError, "max_tasks_per_child"),
        ({"idle_timeout": "1m"}, ValueError, "seconds"),
        ({"initializer": 7}, TypeError, "callable"),
        ({"gpus": 1}, lwj.LwjError, "gpus_per_task"),
        ({"array": "0-3"}, lwj.LwjError, "only lwj.submit"),
        ({"on": "slurm"}, lwj.LwjError, "lwj workers add"),
    ],
)
def test_a_bad_option_is_refused_at_once(options, error, named):
    with pytest.raises(error, match=named):
        lwj.Executor(**options)


@both_modes
def test_a_job_that_can_never_run_is_refused_at_its_call(max_workers):
    with lwj.Executor(max_workers, gpus_per_task=3) as pool, pytest.raises(lwj.LwjError, match="3"):
        pool.submit(int)
