"""Jobs that run on a site's engine: Slurm, LSF or Kubernetes.

    gate -> service -> an ExternalAttempt for each job -> Engine.submit
                                                     |
    the engine's nodes: an instance, whose command is the runner (lwj_cmd/engines/runner.py)
                                                     |
    spool <- rank 0's shell <- ExternalAttempt <- the runner's result log

Every call to an engine blocks, and so is made in a thread.
"""
