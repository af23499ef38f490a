"""A function, an array, a job of several tasks, a failure, and a job that is requeued from its checkpoint."""

import time
from pathlib import Path

import submitit


def place():
    here = submitit.JobEnvironment()
    return here.global_rank, here.local_rank, here.node, here.num_tasks


class Training(submitit.helpers.Checkpointable):
    epoch = 0

    def __call__(self):
        self.epoch += 1
        if self.epoch == 1:
            Path("training").touch()
            time.sleep(600)
        return f"resumed at epoch {self.epoch}"


executor = submitit.AutoExecutor("logs")
executor.update_parameters(timeout_min=30, slurm_partition="learn", mem_gb=1, slurm_array_parallelism=2)
print(executor.cluster)
print(executor.submit(pow, 2, 10).result())
print([job.result() for job in executor.map_array(pow, [1, 2, 3], [2, 2, 2])])

failing = executor.submit(divmod, 1, 0)
print("ZeroDivisionError" in str(failing.exception()))

training = executor.submit(Training())
while not Path("training").exists():
    time.sleep(0.1)
training._interrupt()  # As a preemption would.
print(training.result())

executor.update_parameters(nodes=2, tasks_per_node=2, gpus_per_node=1)
wide = executor.submit(place)
print(wide.results())
while wide.get_info(mode="force")["State"] == "RUNNING":
    time.sleep(0.5)
print(wide.state)
