"""What goes from a client to the job that it stays with: input, signals and its terminal's size.

They travel in threads with connections of their own, so that none waits for output on a stalled pipe.
"""
