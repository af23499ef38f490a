"""Workers: brokers that join a running instance as leaves of rank 0, and may leave it at any time.

handshake                 what a worker and rank 0 say before the link carries anything else
joining, own_environment  the worker's side
port, invitations         how rank 0 is reached, and by whom
admission                 rank 0's side of the handshake
roster, pool              who has joined, and what follows when one comes, drops out of reach or leaves
recovery                  what becomes of its jobs then
orders                    how rank 0 reaches its shell
longest_runs              how long a job without a walltime is taken to need
source, ssh, allocations  what starts workers unasked
restoring                 what a restored dump keeps of all this
requests                  `lwj invite` and `lwj workers`
"""
