"""Going on from test to test without waiting for xtask, which then need not wake for each.

Both sides append to one file. A line from here says how long a test took to pass without output,
and that the next begins. xtask's own line ends the streak, and voids any that follows it.
"""

from __future__ import annotations

import fcntl
import io
import os
import termios
import time

from .output import flush

NO_BYTES = bytes(4)


class Streak:
    def __init__(self) -> None:
        # Taken now, since a fixture may mock or redirect any of them.
        self.open, self.file_of = os.open, io.FileIO
        self.clock, self.ioctl = time.monotonic_ns, fcntl.ioctl
        self.outputs = os.dup(1), os.dup(2)
        self.notes: io.FileIO | None = None
        self.length = 0
        self.started = 0

    def begin(self, path: str) -> None:
        self.length, self.started = 0, self.clock()
        try:
            self.notes = self.file_of(self.open(path, os.O_WRONLY | os.O_APPEND), "w")
        except OSError:
            self.notes = None  # xtask has ended the streak already

    def go_on(self) -> bool:
        """After a pass. If this is false, xtask awaits that test's verdict as usual."""
        flush()
        if self.notes is None:
            return False
        try:
            for output in self.outputs:
                if self.ioctl(output, termios.FIONREAD, NO_BYTES) != NO_BYTES:
                    return False
            now = self.clock()
            line = b"%d\n" % (now - self.started)
            self.length, self.started = self.length + len(line), now
            self.notes.write(line)
            return self.notes.tell() == self.length
        except OSError:
            return False

    def end(self) -> None:
        if self.notes:
            self.notes.close()
        self.notes = None
