"""Hydra's launcher. Each batch of a sweep is one array, and a job's overrides are its `params`."""

import logging
import os
import traceback
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.singleton import Singleton
from hydra.core.utils import JobReturn, JobStatus, configure_log, filter_overrides, run_job, setup_globals
from hydra.errors import CompactHydraException
from omegaconf import open_dict

from lwj import extras
from lwj.api.future import Future
from lwj.api.job import current_uri
from lwj.api.submission import check_keywords
from lwj.errors import LwjError, counted
from lwj.job.keywords import ARRAY_KEYWORDS
from lwj.job.params import Params

with extras.needed("hydra"):
    from lwj.api.calls.call import Invocation, Packer
    from lwj.api.calls.job_per_call import JobPerCall

log = logging.getLogger(__name__)


class _TaskFailedError(Exception):
    """Hydra returns a task's exception. This carries that result, and lets the job fail as it should."""


@dataclass
class Sweep:
    context: Any
    task_function: Any
    config: Any
    options: dict[str, Any]

    def launch(self, job_overrides: Sequence[Sequence[str]], first_number: int) -> list[JobReturn]:
        try:
            return self._launch(job_overrides, first_number)
        except LwjError as error:
            raise CompactHydraException(f"lwj: {error}") from None  # Hydra prints this with no traceback.

    def _launch(self, job_overrides: Sequence[Sequence[str]], first_number: int) -> list[JobReturn]:
        setup_globals()
        configure_log(self.config.hydra.hydra_logging, self.config.hydra.verbose)
        os.makedirs(self.config.hydra.sweep.dir, exist_ok=True)
        if not job_overrides:
            return []
        options = {name: value for name, value in self.options.items() if value is not None}
        python = options.pop("python", None)
        check_keywords(options, ARRAY_KEYWORDS)
        # Hydra's decorator has replaced the task function in its script, so that can only go by value.
        jobs = JobPerCall(current_uri(), options, Packer(None, by_name=False), None, python)
        numbered = list(enumerate(map(list, job_overrides), first_number))
        calls: list[Invocation] = [(self._run, (*each, Singleton.get_state()), {}) for each in numbered]
        try:
            futures = jobs.submit_array(self.config.hydra.job.name, calls, list(map(_params, job_overrides)))
            log.info("Launching %s with lwj", counted(len(futures), "job"))
            for (number, overrides), future in zip(numbered, futures, strict=True):
                log.info("\t#%d : %s (job %s)", number, " ".join(filter_overrides(overrides)), _id(future))
            jobs.join()
        except BaseException:
            jobs.terminate()
            raise
        return list(map(_job_return, futures, job_overrides))

    def _run(self, number: int, overrides: list[str], singletons: Any) -> JobReturn:
        """In the job."""
        Singleton.set_state(singletons)
        setup_globals()
        config = self.context.config_loader.load_sweep_config(self.config, overrides)
        with open_dict(config):
            config.hydra.job.id, config.hydra.job.num = os.environ["FLUX_JOB_ID"], number
        returned = run_job(
            hydra_context=self.context,
            task_function=self.task_function,
            config=config,
            job_dir_key="hydra.sweep.dir",
            job_subdir_key="hydra.sweep.subdir",
        )
        if returned.status == JobStatus.FAILED:
            error = returned._return_value
            # Pickling drops a traceback, and Hydra prints no cause.
            frames = "".join(traceback.format_tb(error.__traceback__.tb_next)).rstrip()
            error.add_note(f"in job {os.environ['FLUX_JOB_ID']}:\n{frames}")
            raise _TaskFailedError(returned) from error
        return returned


def _params(overrides: Sequence[str]) -> dict[str, object]:
    """Numbers stay numbers. A list or a table is kept as it was written."""
    params: dict[str, object] = {}
    for override in OverridesParser.create().parse_overrides(list(filter_overrides(overrides))):
        name = override.get_key_element().lstrip("+")
        try:
            params |= Params().check({name: override.value()})
        except LwjError:
            params[name] = override.get_value_string()
    return params


def _id(future: Future[JobReturn]) -> int | None:
    return future.job.id if future.job else None


def _job_return(future: Future[JobReturn], overrides: Sequence[str]) -> JobReturn:
    """Also for a job that was killed, so that a sweeper can go on with the others."""
    error = future.exception()
    if error is None:
        return future.result()
    if isinstance(error, _TaskFailedError):
        returned: JobReturn = error.args[0]
        return returned
    return JobReturn(overrides=list(overrides), status=JobStatus.FAILED, _return_value=error)
