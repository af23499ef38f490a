"""Where a job's reported values stand in the KVS."""

DIRECTORY = "values"


def key_of(job_id: int | str, name: str) -> str:
    """A dot would make a directory, and then `loss.std` would displace `loss`."""
    return f"lwj.{job_id}.{DIRECTORY}.{name.replace('%', '%25').replace('.', '%2E')}"


def name_of(entry: str) -> str:
    """The value's name, from the last part of its key."""
    return entry.replace("%2E", ".").replace("%25", "%")
