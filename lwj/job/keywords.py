"""The keywords by which Python programs, and the adapters' configurations, give a job's options."""

from lwj.job.fields import JOB_OPTIONS

JOB_KEYWORDS = (*(field.name for field in JOB_OPTIONS), "cwd", "environ")
# For an adapter that makes its own arrays.
ARRAY_KEYWORDS = (*JOB_KEYWORDS, "max_fails", "notify", "notify_cmd", "notify_on")
