"""The files and folders that a listing reads: while they stay the same, so do its tests."""

from __future__ import annotations

import functools
import os
import sys
from types import ModuleType
from typing import Any

_read = {sys.executable}
_written: set[str] = set()
_events = {"open", "os.listdir", "os.scandir", "ctypes.dlopen", "exec"}


def _note(event: str, args: tuple[Any, ...]) -> None:
    if event not in _events:
        return
    if event == "exec":
        # The source of cached bytecode is never opened, and its module may leave `sys.modules`.
        source = getattr(args[0], "co_filename", "")
        if os.path.isabs(source):
            _read.add(source)
    elif isinstance(args[0], (str, bytes, os.PathLike)):
        writes = event == "open" and args[2] & (os.O_WRONLY | os.O_RDWR)
        (_written if writes else _read).add(os.path.abspath(os.fsdecode(args[0])))


_hook: Any = functools.partial(_note)


def watch() -> None:
    sys.addaudithook(_hook)


def resume() -> None:
    _hook.__setstate__((_note, (), {}, {}))


def stop() -> None:
    # An audit hook cannot be removed, and `id` alone calls it. This swaps in one that runs no Python.
    _hook.__setstate__(({}.get, (), {}, {}))


def finish() -> list[str]:
    stop()
    return so_far()


def so_far() -> list[str]:
    modules = [
        object.__getattribute__(module, "__dict__")
        for module in list(sys.modules.values())
        if isinstance(module, ModuleType)
    ]
    files = {module.get("__file__") for module in modules}
    paths = (_read | {file for file in files if isinstance(file, str)}) - _written
    return sorted(path for path in paths if not path.startswith(("/proc/", "/sys/", "/dev/")))
