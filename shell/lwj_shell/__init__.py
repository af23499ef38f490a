"""The job shell: the long-lived parent of the tasks on one rank.

shell, loop, link, connection    obeying the broker, on one thread
start requests, job, node, card_locks    which start request starts when, one job's life, and what all jobs
share starting/, tracking/             making a job's processes, and knowing, measuring and ending them
stdio/, mpi/, features/          their streams, PMI, and what only some jobs ask for helper shells, helper
shell further shells, for many short jobs recovery/                        crashes
"""
