"""Jobs: what they are, how they change, and what clients ask about them.

model, table      a job in memory, and in the store
lifecycle         the table of transitions, and the only functions that change a job
queue, gates/     where a job waits until an executor takes it
feed              how everybody else hears of changes
ingest/           from a request to recorded jobs
control/          cancelling, signalling, requeueing and updating
queries/          listings, waits and histories
"""
