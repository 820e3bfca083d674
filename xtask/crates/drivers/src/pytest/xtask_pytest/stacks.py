"""Has Python print its stacks when it crashes, or when xtask ends it for hanging."""

import ctypes
import faulthandler
import os
import signal

import pytest

from .output import LIBC

TERM = int(signal.SIGTERM)


def action_on_term() -> bytes:
    """The `struct sigaction`. Python does not know of a handler that native code has set."""
    action = ctypes.create_string_buffer(256)
    LIBC.sigaction(TERM, None, action)
    return action.raw


class Stacks:
    def __init__(self) -> None:
        self.stderr = os.dup(2)  # a test may redirect the original
        # pytest does this too, but only after it has imported the plugins and the first conftests.
        faulthandler.enable(self.stderr)
        faulthandler.register(TERM, file=self.stderr, chain=True)
        self.own_action = action_on_term()

    @pytest.hookimpl(trylast=True)
    def pytest_collection_finish(self) -> None:
        # An import may have put a handler of its own in the place of ours. It is to come second.
        action = action_on_term()
        handler = slice(ctypes.sizeof(ctypes.c_void_p))
        if action[handler] != self.own_action[handler]:
            faulthandler.unregister(TERM)
            LIBC.sigaction(TERM, action, None)
            faulthandler.register(TERM, file=self.stderr, chain=True)
