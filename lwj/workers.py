"""What the commands, the broker and the shell all know about workers."""

from __future__ import annotations

import json
import re
from base64 import b64decode, b64encode
from collections.abc import Mapping
from typing import Any, NamedTuple

from lwj import textfile
from lwj.errors import LwjError, quoted

# So long before its end, a worker stops its jobs, so that it can still report them.
LEAVE_SECONDS = 15
OUT_OF_TIME = "its time was up"  # Why it left, then. The reasons of the jobs that it stopped end with this.
UNREACHABLE = "cannot reach the instance"

# How a worker's broker exits, in the codes of sysexits.h.
UNREACHABLE_EXIT = 69
CRASH_EXIT = 70
REJOIN_EXIT = 75

# In a worker's folder.
INVITATION_FILE = "invitation"
STDIO_SOCKET = "stdio"

_FORMAT = "lwj-invitation"
_MOST_BYTES = 1 << 16
_NAME = re.compile(r"(?=.*[A-Za-z_.])\w[\w.-]{0,62}", re.ASCII)


class Invitation(NamedTuple):
    host: str
    addresses: list[str]
    port: int
    certificate: bytes  # The only one that a worker will trust.
    credential: str

    def text(self) -> str:
        members = self._asdict() | {"certificate": b64encode(self.certificate).decode()}
        return json.dumps({_FORMAT: 1, **members}, indent=2) + "\n"

    @classmethod
    def read(cls, path: str) -> Invitation:
        text = "".join(textfile.read_pieces(path, _MOST_BYTES))
        try:
            members = json.loads(text)
            match members.pop(_FORMAT), cls(**members):
                case 1, [str(host), [str(), *_] as addresses, int(port), str(certificate), str(credential)]:
                    if 0 < port < 1 << 16:
                        return cls(host, list(map(str, addresses)), port, b64decode(certificate), credential)
        except (ValueError, TypeError, KeyError, AttributeError, RecursionError):
            pass
        raise LwjError(f"{quoted(path)} is no whole invitation; copy it again, or write one with lwj invite")


def check_name(name: str) -> str:
    """A name never reads as a set of ranks, so commands can take either."""
    if not _NAME.fullmatch(name):
        rule = "use up to 63 letters, digits, dots and dashes, with a letter among them"
        raise LwjError(f"{quoted(name)} cannot name a worker; {rule}")
    return name


def name_for(host: str) -> str:
    """The nearest thing to a host's name that a worker may have."""
    name = re.sub(r"[^\w.-]", "-", host.rpartition("@")[2], flags=re.ASCII)[:56]
    return name if _NAME.fullmatch(name) else f"host-{name}"


def may_run_again(job: Mapping[str, Any], attempt: int) -> bool:
    """A worker that is cut off kills exactly these attempts, and rank 0 gives up on no others."""
    return bool(job.get("requeue") or attempt <= job.get("retries", 0))
