"""The official Kubernetes client, answering in plain JSON and failing in one line."""

import errno
import json
import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from lwj.errors import LwjError
from lwj_broker.engines.kubeconfig import Context
from lwj_broker.engines.manifest import EXTRA

try:
    import urllib3
    from kubernetes import client, config
except ImportError:
    raise LwjError(f"--on k8s needs the Kubernetes client; {EXTRA}") from None

PATIENCE_SECONDS = 60
_OWN_NAMESPACE = Path("/var/run/secrets/kubernetes.io/serviceaccount/namespace")
_ERRNO_BY_STATUS = {403: errno.EACCES, 404: errno.ENOENT, 409: errno.EEXIST}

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
        with self.failing_clearly():
            return method(**arguments, _preload_content=False, _request_timeout=PATIENCE_SECONDS)

    @contextmanager
    def failing_clearly(self) -> Iterator[None]:
        try:
            yield
        except client.ApiException as error:
            number = _ERRNO_BY_STATUS.get(error.status, errno.EIO)
            raise LwjError(f"Kubernetes refused: {_message(error)}", number) from None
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


def _message(error: Any) -> str:
    try:
        return str(json.loads(error.body)["message"])
    except (ValueError, KeyError, TypeError):
        return f"{error.status} {error.reason}"
