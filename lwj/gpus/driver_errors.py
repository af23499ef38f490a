"""What a GPU driver raises, beyond the plain `LwjError` of a question that failed this once."""

from lwj.errors import LwjError


class GpuLostError(LwjError):
    """The GPU is of no use until somebody resets or repairs it."""
