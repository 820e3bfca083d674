"""Imports the modules of `preload`, and knows for which forks that import holds."""

from __future__ import annotations

import faulthandler
import fcntl
import importlib
import os
import select
import socket
import stat
import struct
import sys
import termios
import threading
import time
import traceback

from . import inputs, scratch
from .forking import access_of, end_native_threads, mapped_files, open_files
from .variables import noting_variables

HARMLESS_DEVICES = (
    "/dev/null",
    "/dev/zero",
    "/dev/random",
    "/dev/urandom",
    "/dev/tty",
    "/dev/pts/",
)
# File times lag behind the clock.
FILE_TIME_LAG_NS = 20_000_000
ADVICE = "preload only modules that leave that to the tests, or remove `preload`"


def is_shared_stream(descriptor: int, files: dict[int, str]) -> bool:
    """Whether it is a pipe or a connection whose data only one of the forks would get."""
    mode = os.fstat(descriptor).st_mode
    if stat.S_ISFIFO(mode) and access_of(descriptor) != os.O_WRONLY:
        ends = [other for other, path in files.items() if path == files[descriptor]]
        is_to_itself = os.O_WRONLY in map(access_of, ends)
    elif stat.S_ISSOCK(mode):
        with socket.socket(fileno=os.dup(descriptor)) as stream:
            try:
                stream.getpeername()
            except OSError:
                return False
            if stream.type != socket.SOCK_STREAM:
                return False
            peer = stream.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, struct.calcsize("3i"))
        is_to_itself = struct.unpack("3i", peer)[0] == os.getpid()
    else:
        return False
    if fcntl.ioctl(descriptor, termios.FIONREAD, bytes(4)) != bytes(4):
        return True
    poll = select.poll()
    poll.register(descriptor, select.POLLIN)
    has_ended = bool(poll.poll(0))
    # Event loops wake themselves through a stream of their own.
    return not (is_to_itself or has_ended)


def why_unsafe(earlier_files: dict[int, str], start: int) -> str | None:
    """What the import has done that a fork would not survive."""
    for module in "torch.cuda", "torch.xpu", "torch_npu.npu":
        if getattr(sys.modules.get(module), "is_initialized", bool)():
            return f"initialised {'CUDA' if 'cuda' in module else 'the device'} ({module})"
    if getattr(sys.modules.get("jax._src.xla_bridge"), "_backends", None):
        return "started JAX's backends"
    files = open_files()
    for descriptor, path in files.items():
        if descriptor in earlier_files or path.startswith(HARMLESS_DEVICES):
            continue
        if stat.S_ISCHR(os.fstat(descriptor).st_mode):
            return f"opened the device {path}"
        if is_shared_stream(descriptor, files):
            return f"left {path} open for reading"
        if scratch.is_named_temporary_file(descriptor, path, start):
            return f"left the temporary file {path} open, which all forks would write to"
    if shared := scratch.shared_memory():
        return f"mapped shared memory ({shared[0]}), which all forks would write to"
    for thread in threading.enumerate():
        if not thread.daemon and thread is not threading.current_thread():
            return f"started the thread {thread.name}"
    return None


def stamp(path: str) -> object:
    try:
        status = os.stat(path)
        if stat.S_ISDIR(status.st_mode):
            # Saving a file changes its folder too, and editors keep their own files there.
            names = set(os.listdir(path)) - {"__pycache__"}
            return {name for name in names if name[0] not in ".#" and name[-1] != "~"}
    except (OSError, ValueError):
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


class Import:
    def __init__(self, modules: list[str], bytecode_folder: str) -> None:
        """Ends the process if the modules cannot be imported, or forked."""
        faulthandler.enable()
        start, earlier_files = time.time_ns() - FILE_TIME_LAG_NS, open_files()
        self.modules = modules
        self.variables: set[str] = set()
        for module in modules:
            try:
                with noting_variables(self.variables):
                    importlib.import_module(module)
            except (Exception, SystemExit) as error:  # noqa: BLE001 - it is the user's code
                traceback.print_exc()
                fail(f"cannot import {module}: {type(error).__name__}: {error}")
            if why := why_unsafe(earlier_files, start):
                fail(f"importing {module} has {why}, so forking is unsafe; {ADVICE}")
        inputs.stop()
        self.nameless_files = scratch.nameless_files(open_files().keys() - earlier_files.keys())
        self.warnings = [
            f"`preload` has started the thread {thread.name}, which its forks do not have"
            for thread in threading.enumerate()
            if thread is not threading.current_thread()
        ]
        if end_native_threads():
            self.warnings.append(
                "`preload` has run OpenMP code, whose threads a fork would wait for; they were ended"
            )
        paths = mapped_files().union(inputs.so_far())
        self.stamps = {
            path: stamp(path)
            for path in paths
            if not (bytecode_folder and path.startswith(bytecode_folder))
        }
        # The import may have seen such a file before its change.
        self.is_doubtful = any(
            isinstance(seen, tuple) and seen[-1] >= start and "__pycache__" not in path
            for path, seen in self.stamps.items()
        )

    def is_current(self) -> bool:
        return all(stamp(path) == seen for path, seen in self.stamps.items())


def fail(reason: str) -> None:
    print(reason.replace("\n", " "), file=sys.stderr, flush=True)
    os._exit(1)
