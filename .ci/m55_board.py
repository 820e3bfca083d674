#!/usr/bin/env python3
"""Starts or stops Cortex-M55 boards in QEMU, on which to try a `console` pool.

A board stays up between images. In its folder, `port` is its serial port, a terminal, and `gdb`
is the socket through which gdb flashes it. `port.log` and `gdb.log` have what it sent to each.
"""

import argparse
import os
import signal
import subprocess
import sys
import time
import tty
from pathlib import Path

# With -icount its clock counts instructions. -S holds the processor until there is an image.
QEMU = [
    *("qemu-system-arm", "-M", "mps3-an547", "-display", "none", "-monitor", "none"),
    *("-icount", "shift=7", "-S"),
    *("-chardev", "stdio,id=port,signal=off,logfile=port.log", "-serial", "chardev:port"),
    *("-chardev", "socket,id=gdb,path=gdb,server=on,wait=off,logfile=gdb.log"),
    *("-gdb", "chardev:gdb", "-pidfile", "pid"),
]
PATIENCE_SECONDS = 60


def running_pid(folder: Path) -> int | None:
    """None also when the number has since gone to another process."""
    try:
        pid = int((folder / "pid").read_text())
        is_qemu = Path(f"/proc/{pid}/comm").read_text().startswith("qemu-system")
        return pid if is_qemu and Path(f"/proc/{pid}/cwd").samefile(folder) else None
    except (OSError, ValueError):
        return None


def stop(folder: Path) -> None:
    """As if the board had lost its power: its port vanishes."""
    pid = running_pid(folder)
    if pid is not None:
        os.kill(pid, signal.SIGKILL)
    while running_pid(folder) is not None:
        time.sleep(0.01)
    for name in ("port", "gdb", "pid"):
        (folder / name).unlink(missing_ok=True)


def start(folder: Path) -> None:
    stop(folder)
    folder.mkdir(parents=True, exist_ok=True)
    board_end, port = os.openpty()
    tty.setraw(port)
    # QEMU keeps `port` open too, so the terminal does not hang up between readers.
    with (folder / "qemu.log").open("wb") as log:
        qemu = subprocess.Popen(
            QEMU,
            cwd=folder,
            stdin=board_end,
            stdout=board_end,
            stderr=log,
            pass_fds=[port],
            start_new_session=True,
        )
    os.close(board_end)
    os.close(port)
    # Not a link to /dev/pts/N, which becomes somebody else's terminal once the board is gone.
    (folder / "port").symlink_to(f"/proc/{qemu.pid}/fd/{port}")
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not (folder / "gdb").is_socket():
        if qemu.poll() is not None or time.monotonic() > deadline:
            qemu.kill()
            sys.exit(f"error: QEMU did not start:\n{(folder / 'qemu.log').read_text()}")
        time.sleep(0.01)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("action", choices=["start", "stop"])
    parser.add_argument(
        "folders", type=Path, nargs="+", metavar="FOLDER", help="one for each board"
    )
    args = parser.parse_args()
    action = start if args.action == "start" else stop
    try:
        for folder in args.folders:
            action(folder)
    except OSError as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
