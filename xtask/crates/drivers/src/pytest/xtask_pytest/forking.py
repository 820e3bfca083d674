"""What `preload` and `isolation = "fork"` do so that a fork behaves like a new process."""

from __future__ import annotations

import contextlib
import ctypes
import fcntl
import os
import stat
import threading
import time
import warnings
from typing import NoReturn

COUNTS_VARIABLE = "GCOV_PREFIX"
OMP_PAUSE_HARD = 2
# For a thread that has been joined to leave /proc.
THREAD_EXIT_SECONDS = 0.05

# Why a fork may hang. xtask adds it to the log of a test that times out.
hang_hint = ""


def fork() -> int:
    with warnings.catch_warnings():
        # Python warns of threads, and a suite's `filterwarnings` may make that an error.
        warnings.simplefilter("ignore")
        return os.fork()


def fork_for_test(variables: dict[str, str]) -> int:
    """A coverage build notes each new process at the fork itself, in the folder for its counts."""
    own = os.environ.get(COUNTS_VARIABLE)
    if own is None:
        return fork()
    os.environ[COUNTS_VARIABLE] = variables.get(COUNTS_VARIABLE, own)
    child = fork()
    os.environ[COUNTS_VARIABLE] = own
    return child


def end(code: int) -> NoReturn:
    """Ends a fork without native destructors, which may wait for threads that a fork does not have."""
    # A coverage build writes its counts at a quick exit.
    if COUNTS_VARIABLE in os.environ:
        with contextlib.suppress(AttributeError):
            ctypes.CDLL(None).quick_exit(code)
    os._exit(code)


def open_files() -> dict[int, str]:
    """By descriptor. Empty where there is no /proc."""
    files = {}
    with contextlib.suppress(OSError):
        for name in os.listdir("/proc/self/fd"):
            with contextlib.suppress(OSError):
                files[int(name)] = os.readlink(f"/proc/self/fd/{name}")
    return files


def access_of(descriptor: int) -> int:
    """`O_RDONLY`, `O_WRONLY` or `O_RDWR`."""
    return fcntl.fcntl(descriptor, fcntl.F_GETFL) & os.O_ACCMODE


def mapped_files() -> set[str]:
    with contextlib.suppress(OSError), open("/proc/self/maps", errors="surrogateescape") as maps:
        paths = (line[line.index("/") : -1] for line in maps if " /" in line)
        return {path for path in paths if not path.startswith("/dev/") and os.path.isfile(path)}
    return set()


def readable_files() -> list[int]:
    """The descriptors of the files and folders that are open for reading."""
    found = []
    for descriptor in open_files():
        mode = os.fstat(descriptor).st_mode
        if access_of(descriptor) != os.O_WRONLY and (stat.S_ISREG(mode) or stat.S_ISDIR(mode)):
            with contextlib.suppress(OSError):  # one that has no offset, as with O_PATH
                os.lseek(descriptor, 0, os.SEEK_CUR)
                found.append(descriptor)
    return found


def reopen(descriptors: list[int]) -> None:
    """In a fork. Forks would share each offset, so that what one has read no other gets."""
    for descriptor in descriptors:
        open_anew(descriptor, like=descriptor)


def open_anew(source: int, like: int) -> None:
    """Opens the file of `source` again in the place of `like`, with the flags and offset of that."""
    flags = fcntl.fcntl(like, fcntl.F_GETFL) & (os.O_ACCMODE | os.O_APPEND)
    own = os.open(f"/proc/self/fd/{source}", flags)
    os.lseek(own, os.lseek(like, 0, os.SEEK_CUR), os.SEEK_SET)
    os.dup2(own, like, inheritable=os.get_inheritable(like))
    os.close(own)


def count_native_threads() -> int:
    with contextlib.suppress(OSError):
        return len(os.listdir("/proc/self/task")) - threading.active_count()
    return 0


def end_native_threads() -> bool:
    """Before the first fork, which would wait for them in vain. Returns whether OpenMP had any."""
    global hang_hint
    if count_native_threads() <= 0:
        return False
    # OpenBLAS and others end their own threads at a fork.
    child = fork()
    if child == 0:
        end(0)
    with contextlib.suppress(ChildProcessError):
        os.waitpid(child, 0)
    time.sleep(THREAD_EXIT_SECONDS)
    before = count_native_threads()
    if before <= 0:
        return False
    # LLVM's and Intel's OpenMP start anew in a fork. GNU's does so only if it is paused.
    runtimes = [path for path in mapped_files() if os.path.basename(path).startswith("libgomp")]
    for path in runtimes:
        with contextlib.suppress(AttributeError, OSError):  # before GCC 9
            ctypes.CDLL(path).omp_pause_resource_all(OMP_PAUSE_HARD)
    time.sleep(THREAD_EXIT_SECONDS)
    left = count_native_threads()
    if left > 0:
        hang_hint = (
            f"xtask: this test ran in a fork, which lacks the {left} native thread(s) that were"
            " started on import, such as an OpenMP pool, and may have waited for them. Run no"
            ' operator on import, or use neither `preload` nor `isolation = "fork"`.'
        )
    return bool(runtimes) and left < before
