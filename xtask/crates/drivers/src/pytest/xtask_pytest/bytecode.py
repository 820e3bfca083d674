"""Caches bytecode without writing into the sources.

Installed packages get their `__pycache__` as usual. All other bytecode goes into xtask's work
folder. PYTHONPYCACHEPREFIX would do that too, but it hides the bytecode that packages came with.
"""

from __future__ import annotations

import contextlib
import os
import sys
import time
from importlib.machinery import SourceFileLoader

# By name, since a test may import something while it mocks these.
from os import access, scandir, stat, unlink
from os.path import abspath, basename, dirname
from pathlib import Path
from typing import Any


def is_installed(source: str) -> bool:
    return "/site-packages/" in source or "/dist-packages/" in source


def stays_in_place(source: str) -> bool:
    return is_installed(source) and access(dirname(source), os.W_OK)


def is_ours(module: SourceFileLoader, path: str) -> bool:
    """Whether `path` is bytecode that must not or cannot be written beside the module."""
    return str(path).endswith(".pyc") and not stays_in_place(str(module.path))


class Cache:
    """`mirror` is the folder of a staged suite, if it is one."""

    def __init__(self, folder: str, mirror: str) -> None:
        self.folder = folder
        self.restart(mirror)

    def restart(self, mirror: str) -> None:
        """A fork of `preload` may be made long after that has started."""
        self.mirror = mirror
        self.start = time.time_ns()

    def folder_for(self, source: str) -> str | None:
        """None for a file that lasts only for this run, such as one that a test wrote."""
        source = abspath(source)
        try:
            changed = stat(source).st_ctime_ns
        except OSError:
            return None
        if changed >= self.start or self.mirror and source.startswith(self.mirror + os.sep):
            return None
        folder = self.folder + source
        # Python's own check misses an edit that keeps the size and the second.
        with contextlib.suppress(OSError), scandir(folder) as entries:
            for entry in entries:
                if entry.name.endswith(".pyc") and entry.stat().st_mtime_ns <= changed:
                    unlink(entry.path)
        return folder

    def path_for(self, source: str, bytecode: str) -> str | None:
        folder = self.folder_for(source)
        return folder and f"{folder}/{basename(bytecode)}"

    def serve_imports(self) -> None:
        loader: Any = SourceFileLoader
        get_data, set_data = loader.get_data, loader.set_data

        def read(module: SourceFileLoader, path: str) -> Any:
            if is_ours(module, path) and (cached := self.path_for(module.path, path)):
                with contextlib.suppress(OSError):
                    return get_data(module, cached)
            return get_data(module, path)

        def write(module: SourceFileLoader, path: str, data: bytes, **options: Any) -> None:
            if not is_ours(module, path):
                set_data(module, path, data, **options)
            elif cached := self.path_for(module.path, path):
                set_data(module, cached, data, **options)

        loader.get_data, loader.set_data = read, write
        # PYTHONDONTWRITEBYTECODE stays set, for the interpreters that tests start.
        sys.dont_write_bytecode = False

    def serve_pytest(self) -> None:
        """pytest keeps the modules whose assertions it has rewritten by itself."""
        from _pytest.assertion import rewrite

        usual_cache_dir = rewrite.get_cache_dir

        def get_cache_dir(file_path: Path) -> Path:
            if stays_in_place(str(file_path)):
                return usual_cache_dir(file_path)
            # No folder can be made below a device, which pytest takes for a read-only place.
            return Path(self.folder_for(str(file_path)) or os.path.join(os.devnull, "none"))

        rewrite.get_cache_dir = get_cache_dir
