"""How `lwj.Executor` runs functions in jobs. The program is the *caller*, and each such job is a *worker*.

    pool, job_per_call    which worker makes which call, and when workers start and end
    workers               what those two share: submitting the jobs, following them, and greeting their tasks
    call                  a call, its future, and its reply
    pickling, script      values as bytes; the caller's `__main__` in a worker
    preparation, echo     a worker's first calls; its output in the caller
    listener              where workers find their caller
    connection, tunnel    messages over a unix socket on one host, and through the brokers between hosts

`lwj/api/worker.py` is the far end. Values never pass through the store or a file.
"""
