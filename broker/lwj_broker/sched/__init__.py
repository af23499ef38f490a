"""The scheduler: decides which job starts where. It does no I/O and is told the time.

request, resources, placing    what a job wants, what a node has left, and fitting one into the other
pool, free_nodes               what is allocated, and which nodes still have free resources
future_nodes                   the workers that may yet come
queue, limits                  who waits, in what order, and under which limits
pauses                         GPUs that a sweep avoids, since its jobs fail there
backfill, reservation          who starts next, and backfill that cannot starve the first job
prefetch                       jobs that are queued for a running job's allocation
preemption                     which jobs make way for those of higher priority
demand                         what the waiting jobs want, for workers and for turns on a shared host
node_allocations               the outcome, for shells
diagnosis, reasons             why a job waits or is refused, for people
scheduler                      all of these behind one class
"""
