"""Users' names."""

import pwd


def name_of(uid: int) -> str | None:
    """None for a user who has no name here, as in many containers."""
    try:
        return pwd.getpwuid(uid).pw_name
    except (KeyError, OverflowError):
        return None


def label_of(uid: int) -> str:
    return name_of(uid) or f"user {uid}"
