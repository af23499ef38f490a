"""GPUs as a discovery script lists them: Spark's JSON, with optional `memory` and `models`."""

import errno
import json
import os
import signal
import subprocess
import tempfile
import threading
from collections import Counter
from contextlib import suppress
from typing import IO, Any

from lwj import textfile
from lwj.errors import LwjError, counted, nearest, quoted
from lwj.resource.inventory import Gpu
from lwj.units import format_size, parse_size

TIMEOUT = 60
MOST_OUTPUT = 1 << 20
EXAMPLE = '{"name": "gpu", "addresses": ["0", "1"]}'
KEYS = ("name", "addresses", "memory", "models")
LARGEST_MEMORY = 1 << 60


def list_gpus(script: str) -> list[Gpu]:
    try:
        return parse(_run(script))
    except LwjError as error:
        raise LwjError(f"--gpu-discovery {quoted(script)}: {error}") from None


def parse(output: bytes) -> list[Gpu]:
    lines = textfile.content_lines(textfile.decode(output, "its output"))
    text = "\n".join(line for line in lines if not line.lstrip().startswith("//"))
    try:
        listing = json.loads(text)
    except (ValueError, RecursionError):
        listing = None
    if not isinstance(listing, dict):
        raise LwjError(f"it printed {quoted(text)}; it must print JSON such as {EXAMPLE}")
    for key in listing:
        if key not in KEYS:
            raise LwjError(f"unknown key {quoted(key)}; {nearest(key, KEYS, 'use ' + ', '.join(KEYS))}")
    if listing.get("name") != "gpu":
        raise LwjError(f'"name" is {quoted(listing.get("name"))}; it must be "gpu"')
    names = _addresses(listing)
    sizes = [size and _memory(size) for size in _column(listing, "memory", len(names))]
    models = _column(listing, "models", len(names))
    return [Gpu(name, size or None, model) for name, size, model in zip(names, sizes, models, strict=True)]


def _run(script: str) -> bytes:
    with tempfile.TemporaryFile() as errors, _start([script], errors) as process:
        assert process.stdout is not None
        deadline = threading.Timer(TIMEOUT, _kill, [process])
        deadline.start()
        output = process.stdout.read(MOST_OUTPUT)
        if len(output) == MOST_OUTPUT:
            _kill(process)
        status = process.wait()
        deadline.cancel()
        errors.seek(max(0, errors.seek(0, os.SEEK_END) - MOST_OUTPUT))
        last_words = errors.read().decode(errors="replace").strip().rpartition("\n")[2]
    if status == -signal.SIGKILL:
        limits = f"{TIMEOUT}s or {format_size(MOST_OUTPUT)} of output"
        raise LwjError(f"it was killed, as happens after {limits}; run it by hand to see why")
    if status:
        said = f", saying {quoted(last_words)}" if last_words else ""
        raise LwjError(f"it ended with status {status}{said}; run it by hand to see why")
    return output


def _start(argv: list[str], errors: IO[bytes]) -> subprocess.Popen[bytes]:
    try:
        return subprocess.Popen(
            argv, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=errors, start_new_session=True
        )
    except OSError as error:
        if error.errno == errno.ENOEXEC:
            return _start(["/bin/sh", *argv], errors)
        remedy = "check its mode and its #! line" if os.path.exists(argv[0]) else "check the path"
        raise LwjError(f"cannot run it: {error.strerror}; {remedy}") from None


def _kill(process: subprocess.Popen[bytes]) -> None:
    with suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)


def _addresses(listing: dict[str, Any]) -> list[str]:
    names = _strings(listing, "addresses")
    for name, times in Counter(names).items():
        if times > 1:
            raise LwjError(f"the address {quoted(name)} is there {times} times; list each GPU once")
        if not name or "," in name or " " in name:
            raise LwjError(f"the address {quoted(name)} cannot stand in a mask; give each GPU its own entry")
    return names


def _column(listing: dict[str, Any], key: str, length: int) -> list[Any]:
    if key not in listing:
        return [None] * length
    values = _strings(listing, key)
    if len(values) != length:
        raise LwjError(f'"{key}" has {counted(len(values), "value")}; give {length}, one for each address')
    return values


def _strings(listing: dict[str, Any], key: str) -> list[str]:
    values = listing.get(key)
    if not isinstance(values, list) or not all(isinstance(v, str) and v.isprintable() for v in values):
        raise LwjError(f'"{key}" is {quoted(values)}; it must be a list of strings')
    return values


def _memory(text: str) -> int:
    try:
        if 0 < (size := parse_size(text)) < LARGEST_MEMORY:
            return size
    except ValueError:
        pass
    raise LwjError(f'the memory {quoted(text)} is no size; write it like "16G"')
