"""What a job does to its tasks: it spawns them, serves them PMI, and stops them.

Each module declares what it needs of the job as a protocol, since the job imports these modules.
"""
