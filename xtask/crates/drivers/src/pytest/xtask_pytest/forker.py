"""The process of `preload`: it forks for each pytest that xtask would start, and tells how those end.

xtask connects and sends a line of JSON. If the reply is "y", it sends the fork's mark with its
descriptors, and gets three numbers: the fork's pid, this process's, and at last the wait status.
"""

from __future__ import annotations

import array
import atexit
import contextlib
import ctypes
import gc
import importlib
import json
import os
import re
import select
import signal
import socket
import struct
import sys
import weakref
from collections.abc import Callable
from pathlib import Path
from typing import Any, NoReturn

from . import forking, scratch
from .output import flush
from .preload import Import

LISTENER = 77
PR_SET_CHILD_SUBREAPER = 36
EXIT_SECONDS = 60
TRACE_VARIABLE = "LD_DEBUG_OUTPUT"


def run_exit_handlers() -> None:
    atexit._run_exitfuncs()
    flush()


def disown_exit_handlers() -> None:
    """In a fork. Those of the import could delete what the other forks still use."""
    atexit._clear()
    finalize: Any = weakref.finalize
    finalize._registry.clear()
    finalize._registered_with_atexit = False
    for module, handler in ("logging", "shutdown"), ("multiprocessing.util", "_exit_function"):
        if module in sys.modules:
            atexit.register(getattr(sys.modules[module], handler))


def continue_trace(earlier: str, own: str) -> None:
    """In a fork: has the dynamic loader write where a new process would, with what is loaded already."""
    for descriptor, path in forking.open_files().items():
        if path == os.path.realpath(earlier):
            lines = re.sub(rb"(?m)^ *\d+:", b"%d:" % os.getpid(), Path(path).read_bytes())
            with open(own, "ab") as trace:
                trace.write(lines)
                os.dup2(trace.fileno(), descriptor, inheritable=False)


class Forker:
    def __init__(self, lifeline: str) -> None:
        self.lifeline = socket.socket(socket.AF_UNIX)
        self.lifeline.connect(lifeline)
        os.set_inheritable(LISTENER, False)
        self.listener = socket.socket(fileno=LISTENER)
        self.trace = f"{os.environ.get(TRACE_VARIABLE)}.{os.getpid()}"
        # The request for which this process was started.
        self.first: dict[str, Any] = {}
        # What the files that the import may have read were like then, by a name for each group.
        self.sources: dict[str, str] = {}
        self.forks: dict[int, socket.socket] = {}
        with contextlib.suppress(AttributeError):  # not Linux
            ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)

    def serve(self, imported: Import, log: str, run: Callable[[], int]) -> NoReturn:
        """Each fork ends with what `run` returns."""
        flush()
        self.imported, self.output, self.run = imported, Path(log).read_bytes(), run
        # Or else each fork's collector would go through what the import made, and so copy its pages.
        gc.freeze()
        self.has_ended, self.ends = socket.socketpair()
        self.ends.setblocking(False)
        self.earlier_wakeup = signal.set_wakeup_fd(self.ends.fileno(), warn_on_full_buffer=False)
        self.earlier_handler = signal.signal(signal.SIGCHLD, lambda *_: None)
        while self.forks or self.listener.fileno() >= 0:
            ready = self.wait()
            if self.lifeline in ready:
                break
            if self.has_ended in ready:
                self.has_ended.recv(4096)
            for pid, connection in self.forks.items():
                if connection in ready:  # its run has gone
                    with contextlib.suppress(OSError):
                        os.killpg(pid, signal.SIGKILL)
            self.report_ends()
            if self.listener in ready:
                self.answer(self.listener.accept()[0])
        self.end()

    def wait(self) -> list[socket.socket]:
        sockets = [self.lifeline, self.listener, self.has_ended, *self.forks.values()]
        by_descriptor = {each.fileno(): each for each in sockets if each.fileno() >= 0}
        poll = select.poll()
        for descriptor in by_descriptor:
            poll.register(descriptor, select.POLLIN)
        return [by_descriptor[descriptor] for descriptor, _ in poll.poll()]

    def report_ends(self) -> None:
        with contextlib.suppress(ChildProcessError):
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                if connection := self.forks.pop(ended[0], None):
                    with connection, contextlib.suppress(OSError):
                        connection.sendall(struct.pack("i", ended[1]))

    def answer(self, connection: socket.socket) -> None:
        # A run that is interrupted hangs up at any point.
        with contextlib.suppress(OSError, ValueError, IndexError):
            with connection.makefile("rb") as lines:
                request = json.loads(lines.readline())
            self.first = self.first or request
            if request["run"] == self.first["run"]:
                self.sources = {**request["sources"], **self.sources}
            if request is not self.first and self.is_stale(request):
                self.listener.close()
            elif self.differs_in_what_was_read(request):
                connection.sendall(b"n")
            else:
                connection.sendall(b"y")
                self.fork(request, connection)
                if request["is_private"]:
                    self.listener.close()
                return
        connection.close()

    def differs_in_what_was_read(self, request: dict[str, Any]) -> bool:
        for name in self.imported.variables:
            is_for_xtask = name.startswith(("XTASK_PYTEST_", "XTASK_STACKS", TRACE_VARIABLE))
            if not is_for_xtask and request["env"].get(name) != self.first["env"].get(name):
                return True
        return False

    def is_stale(self, request: dict[str, Any]) -> bool:
        if request["run"] != self.first["run"]:
            has_same_sources = request["sources"].items() <= self.sources.items()
            if self.imported.is_doubtful or not has_same_sources:
                return True
        return not self.imported.is_current()

    def fork(self, request: dict[str, Any], connection: socket.socket) -> None:
        mark, control, _, _ = connection.recvmsg(4096, socket.CMSG_SPACE(8))
        output, channel = array.array("i", control[0][2])
        files = forking.readable_files()
        pid = forking.fork()
        if pid == 0:
            code = 1
            try:
                self.leave(connection)
                forking.reopen(files)
                scratch.take_copies(self.imported.nameless_files)
                self.become(request, mark.decode(), output, channel)
                code = self.run()
                run_exit_handlers()
            except BaseException:  # noqa: BLE001 - a fork must never return into the loop
                sys.excepthook(*sys.exc_info())
                flush()
            finally:
                # Native destructors may wait for threads that a fork does not have.
                os._exit(code)
        os.close(output)
        os.close(channel)
        self.forks[pid] = connection
        connection.sendall(struct.pack("ii", pid, os.getpid()))

    def leave(self, connection: socket.socket) -> None:
        """In a fork: lets go of what belongs to this process."""
        os.setsid()
        signal.set_wakeup_fd(self.earlier_wakeup)
        signal.signal(signal.SIGCHLD, self.earlier_handler or signal.SIG_DFL)
        own = self.lifeline, self.listener, self.has_ended, self.ends, connection
        for each in (*own, *self.forks.values()):
            each.close()
        disown_exit_handlers()

    def become(self, request: dict[str, Any], mark: str, output: int, channel: int) -> None:
        """In a fork: takes on what a new process would have been started with."""
        os.dup2(output, 1)
        os.dup2(output, 2)
        os.close(output)
        sys.stdout.buffer.write(self.output)
        os.chdir(request["cwd"])
        earlier, wanted = self.first["env"], request["env"]
        for name in earlier.keys() - wanted.keys():
            os.environ.pop(name, None)
        os.environ.update({name: it for name, it in wanted.items() if earlier.get(name) != it})
        name, _, value = mark.partition("=")
        os.environ.update({name: value}, PWD=request["cwd"], XTASK_PYTEST_CHANNEL=str(channel))
        if TRACE_VARIABLE in wanted:
            os.environ[TRACE_VARIABLE] = wanted[TRACE_VARIABLE]
            continue_trace(self.trace, f"{wanted[TRACE_VARIABLE]}.{os.getpid()}")
        sys.argv[:] = request["words"][request["words"].index(sys.argv[0]) :]
        importlib.invalidate_caches()

    def end(self) -> NoReturn:
        """Ends as a plain process does, with native exit handlers too. xtask judges the status."""
        signal.set_wakeup_fd(self.earlier_wakeup)
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        signal.alarm(EXIT_SECONDS)
        # xtask waits for it to close, which Python would do before the native handlers.
        self.lifeline.detach()
        run_exit_handlers()
        children = Path(f"/proc/self/task/{os.getpid()}/children")
        with contextlib.suppress(OSError):
            for pid in self.forks:
                os.kill(pid, signal.SIGKILL)
            while pids := children.read_text().split():
                for child in map(int, pids):
                    os.kill(child, signal.SIGKILL)
                    os.waitpid(child, 0)
        sys.exit(0)
