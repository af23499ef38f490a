"""The scheduler: decides which job starts where. It does no I/O and is told the time.

request, room, placing    what a job wants, what a node has left, and fitting one into the other
pool, free-node index        what is allocated, and which nodes still have room
queue, limits            who waits, in what order, and under which limits
backfill pass, reservation     who starts next, and backfill that cannot starve the first job
prefetched jobs                    allocations that are promised ahead
seating, reasons         the outcome, for shells and for people
scheduler                all of these behind one class
"""
