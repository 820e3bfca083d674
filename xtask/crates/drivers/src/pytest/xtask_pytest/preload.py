"""Imports the modules of `preload`, and knows for which forks that import holds."""

from __future__ import annotations

import collections
import contextlib
import faulthandler
import importlib
import os
import stat
import sys
import threading
import time
import traceback
from collections.abc import Iterator
from typing import Any

from . import inputs

HARMLESS_DEVICES = (
    "/dev/null",
    "/dev/zero",
    "/dev/random",
    "/dev/urandom",
    "/dev/tty",
    "/dev/pts/",
)
ADVICE = "preload only modules that leave that to the tests, or remove `preload`"


@contextlib.contextmanager
def noting_variables(names: set[str]) -> Iterator[None]:
    """Notes those that Python code asks for by name. A copy of all is not a use of any."""
    environ: Any = type(os.environ)
    get, iterate = environ.__getitem__, environ.__iter__
    copying: collections.deque[str] = collections.deque()

    def noting_get(self: Any, name: Any) -> Any:
        if copying and copying[0] == name:
            copying.popleft()
        else:
            names.add(os.fsdecode(name))
        return get(self, name)

    def noting_iterate(self: Any) -> Any:
        copying.clear()
        copying.extend(iterate(self))
        return iterate(self)

    environ.__getitem__, environ.__iter__ = noting_get, noting_iterate
    try:
        yield
    finally:
        environ.__getitem__, environ.__iter__ = get, iterate


def open_files() -> dict[int, str]:
    """By descriptor. Empty where there is no /proc."""
    files = {}
    with contextlib.suppress(OSError):
        for name in os.listdir("/proc/self/fd"):
            with contextlib.suppress(OSError):
                files[int(name)] = os.readlink(f"/proc/self/fd/{name}")
    return files


def mapped_files() -> set[str]:
    with contextlib.suppress(OSError), open("/proc/self/maps", errors="surrogateescape") as maps:
        paths = (line[line.index("/") : -1] for line in maps if " /" in line)
        return {path for path in paths if not path.startswith("/dev/") and os.path.isfile(path)}
    return set()


def why_unsafe(earlier_files: dict[int, str]) -> str | None:
    """What the import has done that a fork would not survive."""
    for module in "torch.cuda", "torch.xpu", "torch_npu.npu":
        if getattr(sys.modules.get(module), "is_initialized", bool)():
            return f"initialised {'CUDA' if 'cuda' in module else 'the device'} ({module})"
    if getattr(sys.modules.get("jax._src.xla_bridge"), "_backends", None):
        return "started JAX's backends"
    for descriptor, path in open_files().items():
        is_new = descriptor not in earlier_files and not path.startswith(HARMLESS_DEVICES)
        if is_new and stat.S_ISCHR(os.fstat(descriptor).st_mode):
            return f"opened the device {path}"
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
        start, earlier_files = time.time_ns(), open_files()
        self.variables: set[str] = set()
        for module in modules:
            try:
                with noting_variables(self.variables):
                    importlib.import_module(module)
            except (Exception, SystemExit) as error:  # noqa: BLE001 - it is the user's code
                traceback.print_exc()
                fail(f"cannot import {module}: {type(error).__name__}: {error}")
            if why := why_unsafe(earlier_files):
                fail(f"importing {module} has {why}, so forking is unsafe; {ADVICE}")
        inputs.stop()
        self.warnings = [
            f"`preload` has started the thread {thread.name}, which its forks do not have"
            for thread in threading.enumerate()
            if thread is not threading.current_thread()
        ]
        paths = mapped_files().union(inputs.so_far())
        self.stamps = {
            path: stamp(path)
            for path in paths
            if not (bytecode_folder and path.startswith(bytecode_folder))
        }
        # The import may have seen such a file before its change. File times lag behind the clock.
        self.is_doubtful = any(
            isinstance(seen, tuple) and seen[-1] >= start - 20_000_000 and "__pycache__" not in path
            for path, seen in self.stamps.items()
        )

    def is_current(self) -> bool:
        return all(stamp(path) == seen for path, seen in self.stamps.items())


def fail(reason: str) -> None:
    print(reason.replace("\n", " "), file=sys.stderr, flush=True)
    os._exit(1)
