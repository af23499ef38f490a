"""The job module: takes jobs in, dispatches them to shells, and records what becomes of them.

job, table, manager      a job in memory and in the store, and the one place where its state changes
selection, bulk          which jobs a request means, and acting on many
submission/              from a request to recorded jobs
gates/                   where they wait before the scheduler
running/                 to the shells and back
requests/                listing, waiting for, stopping and updating them
module                   the core of all this, put together
"""
