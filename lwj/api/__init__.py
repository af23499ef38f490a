"""The Python API. Each call opens its own connection, so it is safe among threads and after a fork.

Those to another host share one ssh.
"""
