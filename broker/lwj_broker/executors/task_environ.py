"""`task_environ`: variables whose values are known only once a job has been placed."""

from typing import Any

from lwj.job.templates import fill
from lwj_broker.job.model import Job
from lwj_broker.job.table import JobTable


class TaskEnviron:
    def __init__(self, table: JobTable) -> None:
        self._table = table

    def fill_own(self, job: Job, own: dict[str, Any]) -> None:
        """A hook for `StartRequestWriter.own_hooks`. What the KVS sets for a task overrides these."""
        if "task-environ" not in job.spec.fields:
            return
        templates, hosts = job.spec.fields["task-environ"], job.attempt.hosts
        of_job = self._values(job)
        by_task = own.setdefault("by-task", {})
        for place, (node, host) in enumerate(zip(job.attempt.allocation, hosts, strict=False)):
            tasks = range(node.first_task, node.first_task + node.ntasks)
            of_node = of_job | {
                "nodeid": place,
                "host": host,
                "taskids": ",".join(map(str, tasks)),
                "cores": len(node.cores),
                "gpus": ",".join(map(str, node.all_gpus())),
            }
            for local, task in enumerate(tasks):
                values = of_node | {"taskid": task, "localid": local}
                environ = {name: fill(template, values) for name, template in templates.items()}
                setup = by_task.setdefault(task, {})
                setup["environ"] = environ | setup.get("environ", {})

    def _values(self, job: Job) -> dict[str, object]:
        values: dict[str, object] = {"id": job.id, "hosts": ",".join(job.attempt.hosts)}
        if job.spec.array:
            values |= {"array": job.spec.array, "index": job.index}
        if job.spec.parent:
            values["step"] = self._table.get(job.spec.parent).spec.fields["steps"].index(job.id)
        return values
