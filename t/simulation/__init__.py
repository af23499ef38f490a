"""A seeded simulation of the job module, with crashes. docs/contributing.md says how to run it.

simulation   the loop, which chooses each step and each fault
scripted     the same, with a script in place of chance
world        the clock, the messages in flight, and the log of steps
user         the workload, as client requests
shell        a stand-in for the job shell, which speaks the messages of lwj/messages/
worker       a machine that joins, loses its link, dies, leaves and comes back
engine       a stand-in for a batch system, behind the Engine interface
invariants   what must hold, judged by what really ran and by the jobs' records
brokers      the real brokers. No other file here knows what is inside them
"""
