"""Times long commands in alternating slices, since the machine's speed drifts within minutes.

One command has the whole machine while the others are stopped, and its time is the sum of its
slices. A wait would pass for free in the others' slices, so this suits only commands that compute.
"""

import os
import select
import signal
import subprocess
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from measure import Command, Figures, collect, start

SLICE_SECONDS = 0.25


def stop_tree(pid: int, stopped: list[int]) -> None:
    """Stops the process group of `pid` and of each descendant, and adds it to `stopped`."""
    with suppress(ProcessLookupError, FileNotFoundError):
        group = os.getpgid(pid)
        if group not in stopped:
            os.killpg(group, signal.SIGSTOP)
            stopped.append(group)
        for thread in os.listdir(f"/proc/{pid}/task"):
            with suppress(ProcessLookupError, FileNotFoundError):
                for child in Path(f"/proc/{pid}/task/{thread}/children").read_text().split():
                    stop_tree(int(child), stopped)


class Sliced:
    def __init__(self, command: Command, log: Path) -> None:
        self.command, self.log = command, log
        self.process: subprocess.Popen[bytes] | None = None
        self.stopped: list[int] = []
        self.wall = 0.0
        self.figures: Figures | None = None

    def resume(self) -> None:
        while self.stopped:
            with suppress(ProcessLookupError):
                os.killpg(self.stopped.pop(), signal.SIGCONT)

    def run_slice(self) -> None:
        began = time.perf_counter()
        if self.process is None:
            self.process, began = start(self.command, self.log, in_own_session=True)
        self.resume()
        exit_notice = os.pidfd_open(self.process.pid)
        has_exited = bool(select.select([exit_notice], [], [], SLICE_SECONDS)[0])
        os.close(exit_notice)
        if not has_exited:
            stop_tree(self.process.pid, self.stopped)
        self.wall += time.perf_counter() - began
        if has_exited:
            self.figures = collect(self.command, self.log, self.process, self.wall)

    def abandon(self) -> None:
        """Ctrl-C does not reach a session of its own."""
        self.resume()
        if self.process is not None and self.process.returncode is None:
            os.killpg(self.process.pid, signal.SIGINT)


def time_in_slices(commands: Sequence[Command], logs: Sequence[Path]) -> list[Figures]:
    runs = [Sliced(command, log) for command, log in zip(commands, logs, strict=True)]
    try:
        while unfinished := [run for run in runs if run.figures is None]:
            for run in unfinished:
                run.run_slice()
    finally:
        for run in runs:
            run.abandon()
    return [run.figures for run in runs if run.figures]
