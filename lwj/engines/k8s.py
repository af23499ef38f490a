"""Kubernetes. A job's id there is its tag, and its result log is the log of its first pod."""

import base64
import errno
import json
import os
import time
from collections import defaultdict
from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cached_property
from typing import TYPE_CHECKING, Any

from lwj import __version__
from lwj.engines import input_files, k8s_status, manifest, result_log
from lwj.engines.engine import EngineJob, EngineState, Status
from lwj.engines.k8s_status import Object
from lwj.engines.kubeconfig import Context
from lwj.engines.manifest import INDEX_ANNOTATION, TAG_LABEL
from lwj.engines.rendezvous import Rendezvous
from lwj.errors import LwjError
from lwj.isolated import python_command
from lwj.settings import SETTINGS

if TYPE_CHECKING:
    from lwj.engines.k8s_api import Api

_RETRY_TIMEOUT = SETTINGS["engines.k8s.retry-timeout"]
_LAST_LINES = 50
_READ_BYTES = 1 << 20
_OVERLAP_SECONDS = 120


class Kubernetes:
    def __init__(self, engine_job: EngineJob) -> None:
        self._context = Context(*engine_job.settings["context"])
        self._is_autoscaled = engine_job.settings["autoscaled"]
        self._retry_timeout = engine_job.settings.get("retry-timeout", _RETRY_TIMEOUT.default)
        self._failing_since: dict[str, dict[str, float]] = {}  # By pod and container.
        self.cluster: Hashable = ("k8s", self._context, self._is_autoscaled, self._retry_timeout)

    @cached_property
    def _api(self) -> "Api":
        from lwj.engines.k8s_api import Api

        return Api(self._context)

    def describe(self, engine_job: EngineJob) -> str:
        return json.dumps(manifest.job(engine_job), indent=2)

    def check(self, engine_job: EngineJob) -> None:
        self._create(engine_job, dry_run="All")

    def submit(self, engine_job: EngineJob) -> str:
        self._create(engine_job)
        return engine_job.tag

    def recover(self, engine_job: EngineJob) -> str | None:
        """A Job may lack its Secret, which lwj has no right to look for."""
        return None

    def poll(self, ids: Collection[str]) -> dict[str, Status]:
        api = self._api
        ours = ",".join(f"{name}={value}" for name, value in manifest.OURS.items())
        listed = api.call(api.batch.list_namespaced_job, label_selector=ours)["items"]
        jobs = {job["metadata"]["name"]: job for job in listed}
        pods = defaultdict[str, list[Object]](list)
        for pod in api.call(api.core.list_namespaced_pod, label_selector=ours)["items"]:
            pods[pod["metadata"]["labels"].get(TAG_LABEL)].append(pod)
        statuses = {tag: k8s_status.status_of(jobs.get(tag), pods[tag]) for tag in ids}
        statuses |= self._timed_out(
            {tag: pods[tag] for tag in ids if statuses[tag].state is EngineState.WAITING}
        )
        waiting = {tag: jobs[tag] for tag, status in statuses.items() if status.state is EngineState.WAITING}
        unplaced = {tag: job for tag, job in waiting.items() if any(map(k8s_status.unplaced, pods[tag]))}
        if unplaced and not self._is_autoscaled:
            with _unless(errno.EACCES):  # Not everybody may see the nodes; their jobs just wait.
                nodes = api.call(api.core.list_node)["items"]
                for tag, job in unplaced.items():
                    if not k8s_status.could_ever_fit(job, nodes):
                        statuses[tag] = statuses[tag]._replace(state=EngineState.HOPELESS)
        if unexplained := [tag for tag in waiting if not statuses[tag].words]:
            warnings = self._warnings()
            statuses |= {tag: k8s_status.why_stuck(jobs[tag], pods[tag], warnings) for tag in unexplained}
        return statuses

    def cancel(self, engine_id: str) -> None:
        with _unless(errno.ENOENT):
            self._api.call(
                self._api.batch.delete_namespaced_job, name=engine_id, propagation_policy="Background"
            )

    def ask_to_stop(self, engine_job: EngineJob) -> bool:
        return False

    def send_input(self, engine_job: EngineJob, number: int, data: bytes) -> bool:
        if (pod := _pods(self._api, engine_job.tag).get(0)) is None:
            raise LwjError("its pod has gone")
        arguments = engine_job.tag, str(number), str(len(data))
        command = python_command(input_files.__name__, *arguments, python=engine_job.settings["python"])
        code, words = self._api.execute(pod["metadata"]["name"], manifest.container_name(pod), command, data)
        if code not in (0, input_files.FULL):
            raise LwjError(f"its pod did not take it: {words}; is its image of lwj {__version__}?")
        return code == 0

    def reader(self, engine_job: EngineJob) -> "_Log":
        return _Log(self._api, engine_job.tag)

    def last_words(self, engine_job: EngineJob) -> str:
        api, lines = self._api, []
        with suppress(LwjError):
            for pod in _pods(api, engine_job.tag).values():
                with api.failing_clearly():
                    lines += _open_log(api, pod, tail_lines=_LAST_LINES).data.splitlines()
        return b"\n".join(line for line in lines if result_log.MARK not in line).decode(errors="replace")

    def clean(self, engine_job: EngineJob) -> None:
        self.cancel(engine_job.tag)

    def _create(self, engine_job: EngineJob, **how: str) -> None:
        api, has_secret = self._api, bool(manifest.secret_data(engine_job))
        with _unless(errno.EEXIST):  # Unless it is strict, Kubernetes drops a template's misspelt fields.
            body = manifest.job(engine_job)
            job = api.call(api.batch.create_namespaced_job, body=body, field_validation="Strict", **how)
            if has_secret:
                self._create_secret(engine_job, job, how)
            return
        if has_secret:  # The request was repeated, after the first had been served.
            listed = api.call(api.batch.list_namespaced_job, label_selector=f"{TAG_LABEL}={engine_job.tag}")
            for job in listed["items"]:
                self._create_secret(engine_job, job, how)

    def _create_secret(self, engine_job: EngineJob, job: Object, how: Mapping[str, str]) -> None:
        """It comes after its Job, whose pods wait for it, so that it is never without an owner."""
        body = manifest.secret(engine_job, job["metadata"]["uid"])
        try:
            with _unless(errno.EEXIST):
                self._api.call(self._api.core.create_namespaced_secret, body=body, **how)
        except LwjError as error:
            if error.errno == errno.EACCES and "quota" not in str(error):
                raise LwjError(f"{error}; see deploy/rbac.yaml", error.errno) from None
            raise

    def _timed_out(self, waiting: Mapping[str, list[Object]]) -> dict[str, Status]:
        """The jobs with a container whose errors have not cleared in time. A pod does not say since when."""
        now, timed_out = time.monotonic(), {}
        before, self._failing_since = self._failing_since, {}
        for tag, pods in waiting.items():
            for pod in pods:
                name = pod["metadata"]["name"]
                since = self._failing_since[name] = before.get(name, {})
                for container, words in k8s_status.retried_errors(pod).items():
                    if now - since.setdefault(container, now) >= self._retry_timeout:
                        timed_out[tag] = Status(EngineState.HOPELESS, f"{words} (past {_RETRY_TIMEOUT.name})")
        return timed_out

    def _warnings(self) -> list[Object]:
        with _unless(errno.EACCES):  # Without this right, jobs wait and do not say why.
            events = self._api.call(self._api.core.list_namespaced_event, field_selector="type=Warning")
            return list(events["items"])
        return []


class _Log:
    """A log has no offsets. It is followed, and after a break read again from well before that."""

    def __init__(self, api: "Api", tag: str) -> None:
        self._api = api
        self._tag = tag
        self._response: Any = None
        self._splitter = result_log.Splitter()
        self._caught_up: float | None = None

    def read(self) -> list[bytes]:
        try:
            return self._read()
        except LwjError as error:
            was_silent = error.errno == errno.ETIMEDOUT and self._response is not None
            self._response = None
            if not was_silent:
                raise
            self._caught_up = time.monotonic()
            return []

    def close(self) -> None:
        if response := self._response:
            with suppress(OSError, ValueError, RuntimeError):  # It has been closed.
                response.shutdown()  # Unlike close, this does not wait for a thread that reads.

    def _read(self) -> list[bytes]:
        if self._response is None:
            if (pod := _pods(self._api, self._tag).get(0)) is None:
                return []
            since = self._caught_up and {
                "since_seconds": int(time.monotonic() - self._caught_up) + _OVERLAP_SECONDS
            }
            self._response = _open_log(self._api, pod, follow=True, **(since or {}))
            self._splitter = result_log.Splitter()
        with self._api.failing_clearly():
            while data := self._response.read1(_READ_BYTES):
                if lines := self._splitter.feed(data):
                    return lines
        self._response = None
        return self._termination_message()

    def _termination_message(self) -> list[bytes]:
        """It repeats the log's last entry, which the kubelet may have rotated away."""
        pod = _pods(self._api, self._tag).get(0)
        message = k8s_status.termination_message(pod).encode() if pod else b""
        return message.splitlines() if message.startswith(result_log.MARK) else []


class PodRendezvous(Rendezvous):
    """The pods of a Job publish their contacts to themselves, as annotations.

    That needs no DNS and no Service.
    """

    timeout = 7 * 86400  # Kubernetes starts each pod when it has room for that one.
    longest_pause = 5

    def __init__(self, size: int, tag: str) -> None:
        from lwj.engines.k8s_api import Api

        super().__init__(int(os.environ["JOB_COMPLETION_INDEX"]), size)
        self._api = Api(Context())
        self._tag = tag

    def publish(self, round_number: int, contact: bytes) -> None:
        body = {"metadata": {"annotations": {f"lwj/card-{round_number}": base64.b64encode(contact).decode()}}}
        try:
            name = _pods(self._api, self._tag)[self.rank]["metadata"]["name"]
            self._api.call(self._api.core.patch_namespaced_pod, name=name, body=body)
        except LwjError as error:
            remedy = "pods that must meet need the account of deploy/rbac.yaml as service-account"
            raise LwjError(f"{error}; {remedy}" if error.errno == errno.EACCES else str(error)) from None

    def contacts(self, round_number: int, wanted: Iterable[int]) -> dict[int, bytes] | None:
        with suppress(LwjError):  # The next poll may succeed.
            pods = _pods(self._api, self._tag)
            contacts = {
                rank: pod["metadata"]["annotations"].get(f"lwj/card-{round_number}")
                for rank, pod in pods.items()
            }
            if len(contacts) == self.size and None not in contacts.values():
                return {rank: base64.b64decode(contacts[rank]) for rank in wanted}
        return None


def _pods(api: "Api", tag: str) -> dict[int, Object]:
    listed = api.call(api.core.list_namespaced_pod, label_selector=f"{TAG_LABEL}={tag}")["items"]
    return {int(pod["metadata"]["annotations"][INDEX_ANNOTATION]): pod for pod in listed}


def _open_log(api: "Api", pod: Object, **how: object) -> Any:
    name, container = pod["metadata"]["name"], manifest.container_name(pod)
    return api.open(api.core.read_namespaced_pod_log, name=name, container=container, **how)


@contextmanager
def _unless(number: int) -> Iterator[None]:
    """Let this one error pass."""
    try:
        yield
    except LwjError as error:
        if error.errno != number:
            raise
