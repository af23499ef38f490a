"""The executor for a site's engine: Slurm, LSF or Kubernetes.

    executor -> an ExternalAttempt for each job -> Engine.submit
                                                     |
    the engine's nodes: an instance, whose command is the runner (lwj_cmd/engines/runner.py)
                                                     |
    spool <- rank 0's shell <- ExternalAttempt <- the runner's result log

An instance that sends no job to an engine imports only `executor` and `requests`. Every call to an engine is
made in a thread.
"""
