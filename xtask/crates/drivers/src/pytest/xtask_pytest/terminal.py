"""Keeps pytest's own words out of the logs, where a test's name could satisfy or break an assertion.

What a test, a fixture or a plugin's summary writes through pytest's terminal still reaches the log.
"""

from __future__ import annotations

import sys
from types import FrameType
from typing import Any

import pytest

# In these hooks pytest, or a plugin that takes its place, names the tests as they run.
PROGRESS_HOOKS = ("pytest_runtest_logstart", "pytest_runtest_logreport", "pytest_runtest_logfinish")


def callers_in_hook(frame: FrameType | None) -> list[tuple[str, str]]:
    """The package and function of each caller, out to the hook that pluggy has called."""
    callers = []
    while frame is not None:
        package = frame.f_globals.get("__name__", "").partition(".")[0]
        if package == "pluggy":
            break
        callers.append((package, frame.f_code.co_name))
        frame = frame.f_back
    return callers


class Terminal:
    """Takes the place of the file that pytest's terminal writes to."""

    def __init__(self, config: pytest.Config) -> None:
        # pytest's closing summary, which xtask stores once it has judged the log.
        self.summary: list[str] = []
        if config.pluginmanager.has_plugin("terminalreporter"):
            writer: Any = config.get_terminal_writer()
            self.file, writer._file = writer._file, self

    def write(self, text: str) -> None:
        callers = callers_in_hook(sys._getframe(1))
        if callers[-1][1] in PROGRESS_HOOKS:
            return
        if all(package == "_pytest" for package, _ in callers):
            self.summary.append(text)
        else:
            self.file.write(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.file, name)
