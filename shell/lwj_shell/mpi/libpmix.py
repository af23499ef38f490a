"""The server's side of OpenPMIx's library, through ctypes. It takes version 4.2 or later.

The types and numbers here are those of the PMIx standard's ABI, so no header is needed.
"""

from __future__ import annotations

import ctypes
import os
from collections.abc import Callable, Mapping
from ctypes import (
    CFUNCTYPE,
    POINTER,
    byref,
    c_bool,
    c_char,
    c_char_p,
    c_int,
    c_size_t,
    c_uint16,
    c_uint32,
    c_void_p,
)
from threading import Thread
from typing import Any, Protocol

from lwj.errors import LwjError

_SUCCESS, _OPERATION_SUCCEEDED = 0, -157
_RANK_WILDCARD = 0xFFFF_FFFE
_LOG_KEYS = (b"pmix.log.stderr", b"pmix.log.stdout")
_MODULE_SLOTS = 64  # More than any version has upcalls. Those that are null are refused as not supported.


class Rank(int):
    """An attribute's value of the type `pmix_rank_t`. A plain int is a `uint32_t`."""


Attributes = Mapping[str, bool | int | str]
_TYPE_CODES = {bool: 1, str: 3, int: 14, Rank: 40}


class _Proc(ctypes.Structure):
    _fields_ = (("namespace", c_char * 256), ("rank", c_uint32))


class _DataArray(ctypes.Structure):
    _fields_ = (("type", c_uint16), ("size", c_size_t), ("array", c_void_p))


class _Value(ctypes.Structure):
    _fields_ = (("type", c_uint16), ("string", c_char_p), ("rest_of_union", c_void_p * 2))


class _Info(ctypes.Structure):
    _fields_ = (("key", c_char * 512), ("flags", c_uint32), ("value", _Value))


_c_function: Callable[..., Callable[[Callable[..., object]], object]] = CFUNCTYPE
_Procs = POINTER(_Proc)
_FenceCallback = CFUNCTYPE(None, c_int, c_void_p, c_size_t, c_void_p, c_void_p, c_void_p)
_Callback = CFUNCTYPE(None, c_int, c_void_p)

_libc = ctypes.CDLL(None)
_libc.malloc.restype, _libc.malloc.argtypes = c_void_p, (c_size_t,)


class PendingFence:
    def __init__(self, ranks: set[int] | None, data: bytes, callback: Any, argument: int) -> None:
        self.ranks = ranks  # None for the whole job.
        self.data = data  # What the tasks of this node contribute.
        self._callback = callback
        self._argument = argument

    def release(self, data: bytes) -> None:
        """Any thread may call this. The library reads the data later, and then frees its copy."""
        copy = _libc.malloc(len(data) + 1)
        ctypes.memmove(copy, data, len(data))
        self._callback(_SUCCESS, copy, len(data), self._argument, _libc.free, copy)


class Upcalls(Protocol):
    """These are called on the library's own thread."""

    def initialized(self, rank: int) -> None: ...
    def finalized(self, rank: int) -> None: ...
    def aborted(self, rank: int, status: int) -> None: ...
    def fence(self, fence: PendingFence) -> None: ...
    def logged(self, rank: int, text: bytes) -> None: ...
    def unsupported(self, what: str) -> None: ...


class Libpmix:
    """Its methods raise `LwjError`."""

    def __init__(self, path: str) -> None:
        try:
            self._library = ctypes.CDLL(path, ctypes.RTLD_GLOBAL)  # Its plug-ins look up its symbols.
            self._library.PMIx_Info_list_start.restype = c_void_p
        except OSError as error:
            raise LwjError(str(error)) from None
        except AttributeError:
            raise LwjError(f"{path} is older than PMIx 4.2") from None
        self._library.PMIx_Error_string.restype = c_char_p

    def start_server(self, upcalls: Upcalls, attributes: Attributes) -> None:
        self._functions = _module_functions(upcalls)  # The library holds only their addresses.
        module = (c_void_p * _MODULE_SLOTS)()
        for slot, function in self._functions.items():
            module[slot] = ctypes.cast(function, c_void_p)
        self._call("PMIx_server_init", module, *self._info_array(attributes))

    def register_job(self, namespace: str, local_size: int, attributes: Attributes) -> None:
        info = self._info_array(attributes)
        self._call("PMIx_server_register_nspace", namespace.encode(), local_size, *info, None, None)

    def register_task(self, namespace: str, rank: int) -> dict[str, str]:
        """Returns the variables that lead the task to this server."""
        proc, environ = _Proc(namespace.encode(), rank), POINTER(c_char_p)()
        self._call("PMIx_server_register_client", byref(proc), os.geteuid(), os.getegid(), None, None, None)
        self._call("PMIx_server_setup_fork", byref(proc), byref(environ))
        variables: dict[str, str] = {}
        while entry := environ[len(variables)]:
            name, _, value = os.fsdecode(entry).partition("=")
            variables[name] = value
        return variables

    def _info_array(self, attributes: Attributes) -> tuple[c_void_p, c_size_t]:
        items, array = c_void_p(self._library.PMIx_Info_list_start()), _DataArray()
        for key, value in attributes.items():
            self._call(
                "PMIx_Info_list_add", items, key.encode(), _pointer_to(value), _TYPE_CODES[type(value)]
            )
        self._call("PMIx_Info_list_convert", items, byref(array))
        return c_void_p(array.array), c_size_t(array.size)

    def _call(self, function: str, *arguments: object) -> None:
        status = getattr(self._library, function)(*arguments)
        if status not in (_SUCCESS, _OPERATION_SUCCEEDED):
            raise LwjError(f"{function} failed with {self._library.PMIx_Error_string(status).decode()}")


def _pointer_to(value: bool | int | str) -> object:
    if isinstance(value, str):
        return os.fsencode(value)
    return byref(c_bool(value) if isinstance(value, bool) else c_uint32(value))


def _module_functions(upcalls: Upcalls) -> dict[int, Any]:
    """The members of `pmix_server_module_t`, by their place in it. Each declares only the arguments it uses.

    `_SUCCESS` promises a callback. Where none is made, the task waits until the job is ended.
    """

    @_c_function(c_int, _Procs)
    def client_connected(client: Any) -> int:
        upcalls.initialized(client[0].rank)
        return _OPERATION_SUCCEEDED

    @_c_function(c_int, _Procs)
    def client_finalized(client: Any) -> int:
        upcalls.finalized(client[0].rank)
        return _OPERATION_SUCCEEDED

    @_c_function(c_int, _Procs, c_void_p, c_int)
    def abort(client: Any, _object: int, status: int) -> int:
        upcalls.aborted(client[0].rank, status)
        return _SUCCESS

    @_c_function(c_int, _Procs, c_size_t, c_void_p, c_size_t, c_void_p, c_size_t, _FenceCallback, c_void_p)
    def fence_nb(
        procs: Any, count: int, _info: int, _ninfo: int, data: int, size: int, callback: Any, argument: int
    ) -> int:
        ranks = {proc.rank for proc in procs[:count]}
        own = ctypes.string_at(data, size) if size else b""
        upcalls.fence(PendingFence(None if _RANK_WILDCARD in ranks else ranks, own, callback, argument))
        return _SUCCESS

    @_c_function(c_int)
    def spawn() -> int:
        upcalls.unsupported("MPI_Comm_spawn")
        return _SUCCESS

    @_c_function(None, _Procs, POINTER(_Info), c_size_t, c_void_p, c_size_t, _Callback, c_void_p)
    def log(
        client: Any, infos: Any, count: int, _directives: int, _ndirs: int, callback: Any, argument: int
    ) -> None:
        for info in infos[:count]:
            if info.key in _LOG_KEYS and info.value.type == _TYPE_CODES[str] and info.value.string:
                upcalls.logged(client[0].rank, info.value.string)
        if callback:  # On this thread, it would wait for a lock that the library holds during the upcall.
            Thread(target=callback, args=(_SUCCESS, argument)).start()

    @_c_function(c_int)
    def group() -> int:
        upcalls.unsupported("a communicator from an MPI session")
        return _SUCCESS

    return {0: client_connected, 1: client_finalized, 2: abort, 3: fence_nb, 8: spawn, 17: log, 25: group}
