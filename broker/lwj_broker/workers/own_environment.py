"""`lwj join --own-environment`: in a pod, the submitter's folder and variables would lead nowhere."""

from collections.abc import Callable
from functools import lru_cache

from lwj import wire
from lwj.job.submitter import filtered_environ
from lwj.job.surroundings import given_folder, given_variables
from lwj.messages.launch import StartRequest
from lwj.messages.packing import Message


def with_own_environment(tell_shell: Callable[[Message], None], cwd: str) -> Callable[[Message], None]:
    own = filtered_environ()

    @lru_cache(64)
    def rewritten(shared: bytes) -> bytes:
        fields = wire.unpack(shared)
        return wire.pack(
            fields | {"environ": own | given_variables(fields), "cwd": given_folder(fields) or cwd}
        )

    def tell(order: Message) -> None:
        tell_shell(
            order._replace(shared=rewritten(order.shared)) if isinstance(order, StartRequest) else order
        )

    return tell
