"""Making the user's pipes fit for bulk."""

_WIDE = 1 << 20


def widen(fd: int) -> None:
    """If this is a pipe, let it hold a whole chunk, so that its two ends take turns less often."""
    import fcntl

    try:
        fcntl.fcntl(fd, fcntl.F_SETPIPE_SZ, _WIDE)
    except OSError:
        pass
