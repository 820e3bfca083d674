"""What goes into a case's log.

Nothing is captured, so all that a test writes, from Python or not, reaches xtask's pipe even if the
test then crashes.
"""

from __future__ import annotations

import contextlib
import ctypes
import logging
import os
import sys
import warnings
from collections.abc import Iterator

import pytest

from .options import foreign_hooks
from .terminal import Terminal

LIBC = ctypes.CDLL(None)


def flush() -> None:
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(Exception):  # a test may have put anything in its place
            stream.flush()
    LIBC.fflush(None)


class Unheard(logging.Handler):
    """Prints the records that would reach only pytest's own handlers, and so no case's log."""

    def __init__(self) -> None:
        super().__init__()
        self.setFormatter(logging.Formatter(logging.BASIC_FORMAT))
        # Taken now, since a test may capture the one and mock the other.
        self.stderr = os.fdopen(os.dup(2), "wb", buffering=0)
        self.get_logger = logging.root.manager.getLogger

    def emit(self, record: logging.LogRecord) -> None:
        logger: logging.Logger | None = self.get_logger(record.name)
        while logger is not None:
            streams = (getattr(handler, "stream", None) for handler in logger.handlers)
            if any(stream is sys.stdout or stream is sys.stderr for stream in streams):
                return
            logger = logger.parent
        with contextlib.suppress(Exception):  # pytest's handler reports a malformed record
            self.stderr.write(f"{self.format(record)}\n".encode(errors="replace"))


def is_about_pytest(category: type[Warning]) -> bool:
    """Such a warning names the test. Those that pass on an exception are the test's own output."""
    return issubclass(category, pytest.PytestWarning) and "Exception" not in category.__name__


def print_warning(
    message: Warning | str, category: type[Warning], filename: str, lineno: int, *_: object
) -> None:
    if not is_about_pytest(category):
        print(warnings.formatwarning(message, category, filename, lineno, ""))


class ForkedOutput:
    """A plugin such as pytest-forked would drop the output and warnings of the child it runs a test in."""

    def __init__(self) -> None:
        self.descriptors = {1: os.dup(1), 2: os.dup(2)}
        self.pid = os.getpid()
        self.streams = sys.stdout, sys.stderr

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_protocol(self) -> None:
        self.pid = os.getpid()
        self.streams = sys.stdout, sys.stderr

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_setup(self) -> Iterator[None]:
        if os.getpid() != self.pid:
            flush()
            for descriptor, original in self.descriptors.items():
                os.dup2(original, descriptor)
            sys.stdout, sys.stderr = self.streams
            warnings.showwarning = print_warning  # type: ignore[assignment]
        yield

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_teardown(self) -> Iterator[None]:
        yield
        if os.getpid() != self.pid:
            flush()


class Output:
    def __init__(self, isolation: str) -> None:
        self.isolation = isolation
        self.unheard = Unheard()
        self.terminal: Terminal | None = None
        self.held_warnings: list[warnings.WarningMessage] = []

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionstart(self, session: pytest.Session) -> None:
        if plugin := session.config.pluginmanager.get_plugin("logging-plugin"):
            # Live logs would repeat each record, with its file's name.
            plugin.log_cli_handler.addFilter(lambda _: False)
            logging.root.addHandler(self.unheard)

    def start(self, config: pytest.Config) -> None:
        """Called between collecting and the first test."""
        if foreign_hooks(config.hook.pytest_runtest_protocol):
            config.pluginmanager.register(ForkedOutput())
        logging.root.addHandler(self.unheard)
        self.terminal = Terminal(config)
        # The long style quotes lines that never ran, in which an assertion on the log would find text.
        if getattr(config.option, "tbstyle", "") == "auto":
            config.option.tbstyle = "short"

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if report.failed:
            print("", report.longreprtext, sep="\n")

    def pytest_warning_recorded(self, warning_message: warnings.WarningMessage, when: str) -> None:
        seen = warning_message
        # Under `process` the log is the case's from the start, and an import's warning is not.
        if when != "runtest" and self.isolation == "process":
            self.held_warnings.append(seen)
        else:
            print_warning(seen.message, seen.category, seen.filename, seen.lineno)

    def pytest_unconfigure(self) -> None:
        for seen in self.held_warnings:
            print_warning(seen.message, seen.category, seen.filename, seen.lineno)
