"""The official Kubernetes client, answering in plain JSON and failing in one line."""

import errno
import json
import logging
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from lwj.errors import LwjError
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
    """The cluster of a kubeconfig's present context, or else the one that this process runs in."""

    def __init__(self, environ: Mapping[str, str], namespace: str | None) -> None:
        configuration = client.Configuration()
        paths = environ.get("KUBECONFIG") or f"{environ.get('HOME') or os.path.expanduser('~')}/.kube/config"
        try:
            if "KUBERNETES_SERVICE_HOST" in os.environ and not any(map(os.path.exists, paths.split(":"))):
                config.load_incluster_config(configuration)
                usual = _OWN_NAMESPACE.read_text()
            else:
                config.load_kube_config(paths, client_configuration=configuration, persist_config=False)
                usual = config.list_kube_config_contexts(paths)[1]["context"].get("namespace", "default")
        except Exception as error:  # The client passes on whatever its parsers and plug-ins raise.
            words = " ".join(str(error).split())
            raise LwjError(f"no Kubernetes cluster is set up in {paths} ({words}); set KUBECONFIG") from None
        self.namespace: str = namespace or usual
        self._host = configuration.host
        connection = client.ApiClient(configuration)
        self.core, self.batch = client.CoreV1Api(connection), client.BatchV1Api(connection)

    def call(self, method: Any, **arguments: object) -> Any:
        with self.failing_clearly():
            return json.loads(self.open(method, **arguments).data)

    def open(self, method: Any, **arguments: object) -> Any:
        """Call a method of `core` or `batch`, in our namespace if it takes one. The body is left unread."""
        if "namespaced" in method.__name__:
            arguments["namespace"] = self.namespace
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
            raise LwjError(
                f"Kubernetes refused: {' '.join(str(error).split())}; check the pod template"
            ) from None


def _message(error: Any) -> str:
    try:
        return str(json.loads(error.body)["message"])
    except (ValueError, KeyError, TypeError):
        return f"{error.status} {error.reason}"
