"""The socket on which xtask and this process exchange lines of JSON."""

from __future__ import annotations

import json
import os
import socket
from typing import Any

from .output import flush


def dumps(message: object) -> bytes:
    return json.dumps(message, ensure_ascii=False).encode(errors="replace") + b"\n"


class Channel:
    def __init__(self, descriptor: int) -> None:
        os.set_inheritable(descriptor, False)
        self.socket = socket.socket(fileno=descriptor)
        self.socket.setblocking(True)
        self.lines = os.fdopen(descriptor, "rb", closefd=False)

    def receive(self) -> Any:
        """The next message, or None once xtask has hung up."""
        line = self.lines.readline()
        return json.loads(line) if line else None

    def send(self, **message: object) -> None:
        flush()
        self.socket.sendall(dumps(message))
