"""Temporary files and memory of a preloaded import, through which forks would see each other's data."""

from __future__ import annotations

import contextlib
import fcntl
import os
import shutil
import stat
from collections.abc import Iterable

from .forking import access_of, open_anew


def nameless_files(descriptors: Iterable[int]) -> list[int]:
    """Those of which each fork can have a copy, since no path leads to them."""
    found = []
    for descriptor in descriptors:
        with contextlib.suppress(OSError):
            status, can_write = os.fstat(descriptor), access_of(descriptor) != os.O_RDONLY
            if can_write and stat.S_ISREG(status.st_mode) and status.st_nlink == 0:
                found.append(descriptor)
    return found


def take_copies(descriptors: list[int]) -> None:
    """In a fork."""
    copies: dict[tuple[int, int], int] = {}
    for descriptor in descriptors:
        status, path = os.fstat(descriptor), f"/proc/self/fd/{descriptor}"
        file = status.st_dev, status.st_ino
        if file not in copies:
            copies[file] = os.memfd_create("preload")
            with open(path, "rb") as original, open(copies[file], "wb", closefd=False) as copy:
                shutil.copyfileobj(original, copy)
        open_anew(copies[file], like=descriptor)
    for unused in copies.values():
        os.close(unused)


def is_named_temporary_file(descriptor: int, path: str, since_ns: int) -> bool:
    """Whether it is new, in a temporary folder, and open as `mkstemp` leaves it."""
    status = os.fstat(descriptor)
    if not stat.S_ISREG(status.st_mode) or status.st_nlink == 0 or status.st_ctime_ns < since_ns:
        return False
    folders = os.environ.get("TMPDIR") or "/tmp", "/tmp", "/var/tmp", "/dev/shm"
    is_temporary = path.startswith(tuple(os.path.realpath(folder) + "/" for folder in folders))
    flags = fcntl.fcntl(descriptor, fcntl.F_GETFL) & (os.O_ACCMODE | os.O_APPEND)
    return is_temporary and flags == os.O_RDWR


def shared_memory() -> list[str]:
    """What is mapped shared and writable, and has no name that a new process could open."""
    mappings = []
    with contextlib.suppress(OSError), open("/proc/self/maps", errors="surrogateescape") as maps:
        mappings = [
            line.rstrip().split(maxsplit=5) for line in maps if line.endswith("(deleted)\n")
        ]
    # libffi and compilers write code through a second mapping. Semaphores hold no data.
    code = {inode for _, access, _, _, inode, _ in mappings if "x" in access}
    return [
        path
        for _, access, _, _, inode, path in mappings
        if access == "rw-s" and inode not in code and not path.startswith("/dev/shm/sem.")
    ]
