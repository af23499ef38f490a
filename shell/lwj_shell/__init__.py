"""The job shell: the long-lived parent of the tasks on one rank.

shell, loop, link, connection    obeying the broker, on one thread
start_requests, job              which job starts when, and one job's life
node, gpu_locks                  what all jobs share
tasks/                           spawning a job's tasks, serving them PMI, and stopping them
starting/, tracking/             their commands and environments; finding and measuring their processes
stdio/, mpi/, features/          their streams, the PMI protocol, and what only some jobs ask for
helper_shells, helper_shell      further shells, for many short jobs
recovery/                        crashes
"""
