"""The core of the job module, put together."""

from lwj_broker.core.config import Config
from lwj_broker.core.rounds import Rounds
from lwj_broker.job.manager import JobManager
from lwj_broker.job.requests.counts import Counts
from lwj_broker.job.requests.query import Queries
from lwj_broker.job.requests.stopping import Stopping
from lwj_broker.job.requests.updates import Updates
from lwj_broker.job.requests.wait import Waits
from lwj_broker.job.running.control import Control
from lwj_broker.job.running.dispatch import Dispatcher
from lwj_broker.job.running.progress import Progress
from lwj_broker.job.running.recovery import Recovery
from lwj_broker.job.submission.advice import Advice
from lwj_broker.job.submission.ingest import Ingest
from lwj_broker.job.table import JobTable
from lwj_broker.launch.launcher import Launcher
from lwj_broker.overlay.events import Events
from lwj_broker.sched.scheduler import Scheduler
from lwj_broker.storage.store import Store


class Jobs:
    """What the other services reach jobs through."""

    def __init__(
        self, config: Config, store: Store, rounds: Rounds, events: Events, launcher: Launcher
    ) -> None:
        self.scheduler = Scheduler()
        self.table = JobTable(store)
        self.manager = JobManager(self.table, events, rounds)
        self.dispatcher = Dispatcher(self.manager, self.scheduler, launcher, rounds, sched=config.sched)
        advice = Advice(self.scheduler, is_default=config.is_default)
        self.ingest = Ingest(config, self.manager, self.dispatcher, advice)
        self.progress = Progress(self.manager, self.dispatcher, launcher, rounds)
        self.control = Control(self.manager, self.dispatcher, launcher)
        self.updates = Updates(self.manager, self.dispatcher, self.scheduler, launcher, rounds)
        self.recovery = Recovery(self.manager, self.dispatcher, self.control, launcher, store)
        self.services = (
            self.ingest,
            Queries(self.manager, Counts(self.manager, store, rounds)),
            Waits(self.manager, store, rounds),
            Stopping(self.table, self.control, rounds),
        )
