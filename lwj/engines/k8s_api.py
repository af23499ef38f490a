"""The official Kubernetes client, answering in plain JSON and failing in one line."""

import errno
import json
import logging
import os
import random
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from http import HTTPStatus
from pathlib import Path
from typing import Any

from lwj.engines.kubeconfig import Context
from lwj.engines.manifest import EXTRA
from lwj.errors import LwjError

try:
    import urllib3
    from kubernetes import client, config
    from kubernetes.stream import stream
except ImportError:
    raise LwjError(f"--on k8s needs the Kubernetes client; {EXTRA}") from None

TIMEOUT_SECONDS = 60
_OWN_NAMESPACE = Path("/var/run/secrets/kubernetes.io/serviceaccount/namespace")
_ERRNO_BY_STATUS = {HTTPStatus.FORBIDDEN: errno.EACCES, HTTPStatus.NOT_FOUND: errno.ENOENT}
RETRIES = 10  # As in Kubernetes' client for Go.

logging.getLogger("urllib3").setLevel(logging.ERROR)


class Api:
    """The cluster of a context. It follows changes to the files, in which a login renews the credentials."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._versions = self._file_versions()
        self._connect()

    @property
    def core(self) -> Any:
        return client.CoreV1Api(self._fresh_connection())

    @property
    def batch(self) -> Any:
        return client.BatchV1Api(self._fresh_connection())

    def call(self, method: Any, **arguments: object) -> Any:
        with self.failing_clearly():
            return json.loads(self.open(method, **arguments).data)

    def open(self, method: Any, **arguments: object) -> Any:
        """Call a method of `core` or `batch`, in our namespace if it takes one. The body is left unread."""
        if "namespaced" in method.__name__:
            arguments["namespace"] = self._namespace
        arguments |= {"_preload_content": False, "_request_timeout": TIMEOUT_SECONDS}
        with self.failing_clearly():
            for _ in range(RETRIES):
                try:
                    return method(**arguments)
                except client.ApiException as error:
                    if (pause := _pause_before_retry(error)) is None:
                        raise
                time.sleep(pause)
            return method(**arguments)

    def execute(self, pod: str, container: str, command: list[str], data: bytes) -> tuple[int | None, str]:
        """Run a command in a pod, with `data` as its stdin. Returns its exit code and its last words."""
        # `stream` alters the connection that it is given, and other threads use ours.
        method = client.CoreV1Api(
            client.ApiClient(self._fresh_connection().configuration)
        ).connect_get_namespaced_pod_exec
        streams = {"stdin": True, "stderr": True, "binary": True, "_preload_content": False}
        try:
            session = stream(method, pod, self._namespace, container=container, command=command, **streams)
            with closing(session):
                session.write_stdin(data)
                session.run_forever(TIMEOUT_SECONDS)
                words = (session.read_stderr(0) or b"").decode(errors="replace").strip()
                return session.returncode, words.rpartition("\n")[2]
        except Exception as error:  # The client passes on whatever its WebSocket library raises.
            if "403 Forbidden" in str(error):
                raise LwjError("Kubernetes refused pods/exec; see deploy/rbac.yaml", errno.EACCES) from None
            raise LwjError(f"cannot reach its pod: {' '.join(str(error).split())[:200]}") from None

    @contextmanager
    def failing_clearly(self) -> Iterator[None]:
        try:
            yield
        except client.ApiException as error:
            exists = _status_member(error, "reason") == "AlreadyExists"
            number = errno.EEXIST if exists else _ERRNO_BY_STATUS.get(error.status, errno.EIO)
            words = _status_member(error, "message") or f"{error.status} {error.reason}"
            raise LwjError(f"Kubernetes refused: {words}", number) from None
        except urllib3.exceptions.ReadTimeoutError:
            raise LwjError(f"Kubernetes at {self._host} gave no answer", errno.ETIMEDOUT) from None
        except (urllib3.exceptions.HTTPError, OSError, json.JSONDecodeError) as error:
            cause = getattr(error, "reason", None) or error
            words = str(cause.__cause__ or cause if isinstance(cause, Exception) else cause)
            raise LwjError(f"cannot reach Kubernetes at {self._host}: {words}", errno.EIO) from None
        except ValueError as error:  # The client checks a manifest before it sends it.
            words = " ".join(str(error).partition(" [type=")[0].split())
            raise LwjError(f"Kubernetes refused: {words}; check the pod template") from None

    def _connect(self) -> None:
        paths, name, namespace = self._context
        configuration = client.Configuration()
        try:
            if "KUBERNETES_SERVICE_HOST" in os.environ and not self._versions:
                config.load_incluster_config(configuration)
                namespace = namespace or _OWN_NAMESPACE.read_text()
            else:
                config.load_kube_config(paths, name, configuration, persist_config=False)
        except Exception as error:  # The client passes on whatever its parsers and plug-ins raise.
            words = " ".join(str(error).split())
            if not paths:
                raise LwjError(f"this pod cannot use the API ({words}); mount its account's token") from None
            raise LwjError(f"no Kubernetes cluster is set up in {paths} ({words}); set KUBECONFIG") from None
        # Retry-After is left to `open`, since urllib3 would not repeat a POST or a PATCH.
        configuration.retries = urllib3.Retry(3, respect_retry_after_header=False)
        self._namespace = namespace or "default"
        self._host = configuration.host
        self._connection = client.ApiClient(configuration)

    def _fresh_connection(self) -> Any:
        if (versions := self._file_versions()) != self._versions:
            self._versions = versions
            with suppress(LwjError):  # The file may be half written, and the old credentials still good.
                self._connect()
        return self._connection

    def _file_versions(self) -> list[tuple[int, int]]:
        versions = []
        for path in self._context.paths.split(":"):
            with suppress(OSError):
                status = os.stat(path)
                versions.append((status.st_ctime_ns, status.st_size))
        return versions


def _pause_before_retry(error: Any) -> float | None:
    """None if the refusal is final. Any request of ours may be repeated, as a Job's name is its own."""
    is_throttled = error.status == HTTPStatus.TOO_MANY_REQUESTS
    asked = (error.headers or {}).get("Retry-After")
    if asked and (is_throttled or error.status >= HTTPStatus.INTERNAL_SERVER_ERROR):
        with suppress(urllib3.exceptions.InvalidHeader):
            return min(urllib3.Retry().parse_retry_after(asked), TIMEOUT_SECONDS)
    # Requests conflict when they update one quota at once, so each waits for a time of its own.
    return random.uniform(0.5, 1.5) if is_throttled or _status_member(error, "reason") == "Conflict" else None


def _status_member(error: Any, member: str) -> str | None:
    """A member of the Status object that explains a refusal. A proxy's refusal has none."""
    try:
        return str(json.loads(error.body)[member])
    except (ValueError, KeyError, TypeError):
        return None
