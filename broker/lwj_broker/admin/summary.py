"""What an instance of `lwj start` leaves at its end that nobody has seen.

instance.summary    The ids of the `failed` jobs that nobody waited for, and the number of `unrun` ones.
"""

from collections.abc import Callable
from typing import Any

from lwj import kept
from lwj.idset import IdSet
from lwj.job.output_names import KVS_SCHEME, STDOUT_KEY
from lwj.output import spool
from lwj_broker.core.config import Config
from lwj_broker.core.lifetime import Lifetime
from lwj_broker.core.router import Request, handles
from lwj_broker.job.queries.unreported import Unreported
from lwj_broker.job.table import JobTable


class Summary:
    def __init__(
        self,
        config: Config,
        lifetime: Lifetime,
        table: JobTable,
        unreported: Unreported,
        is_out_of_time: Callable[[], bool],
    ) -> None:
        self._config = config
        self._lifetime = lifetime
        self._table = table
        self._unreported = unreported
        self._is_out_of_time = is_out_of_time

    @handles("instance.summary")
    def count(self, request: Request | None = None) -> dict[str, Any]:
        """The queue in a state folder is for the next start, and counts only at an allocation's end."""
        failed = self._table.reruns.without_repeated(IdSet(self._unreported.failures))
        has_unrun = not self._config.resumable or self._is_out_of_time()
        return {"failed": str(failed), "unrun": self._table.open_count if has_unrun else 0}

    def take_stock(self) -> None:
        """Call this as the instance begins to end, before its jobs are killed."""
        if self._config.starter or not self._config.resumable:
            counts = self._lifetime.summary = self.count()
            if self._config.keeps_results and (any(counts.values()) or self._has_unread_output()):
                self._lifetime.kept_dir = kept.new_folder()

    def _has_unread_output(self) -> bool:
        unread = spool.job_ids(spool.folder_in(self._config.state_dir)) - self._unreported.fully_read
        files = (job.spec.fields.get(STDOUT_KEY) for job in filter(None, map(self._table.find, unread)))
        return any(file is None or file.startswith(KVS_SCHEME) for file in files)
