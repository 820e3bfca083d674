"""Runs pytest for xtask: lists its tests, or runs those that xtask asks for, one by one.

Messages are lines of JSON on the socket that XTASK_PYTEST_CHANNEL names. Nothing is captured, so
all that a test writes, from Python or not, reaches xtask's pipe even if the test then crashes.
"""

from __future__ import annotations

import contextlib
import ctypes
import enum
import faulthandler
import gc
import importlib.machinery
import json
import logging
import os
import random
import signal
import socket
import sys
import traceback
import warnings
from collections.abc import Generator, Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

SEED = int(os.environ.get("XTASK_SEED", "0"))
SEEDERS = {"numpy.random": "seed", "torch": "manual_seed"}
OLDEST_PYTEST = 7
LINES_OF_A_TRACEBACK = 30


def seed() -> None:
    random.seed(SEED)
    for name, function in SEEDERS.items():
        if hasattr(sys.modules.get(name), function):
            getattr(sys.modules[name], function)(SEED % 2**32)


class SeedOnImport:
    """Seeds a library as soon as it is imported: importing it ourselves would cost seconds."""

    def find_spec(self, name: str, path: Any, target: ModuleType | None = None) -> Any:
        spec = importlib.machinery.PathFinder.find_spec(name, path) if name in SEEDERS else None
        if spec is None or spec.loader is None:
            return None
        loader: Any = spec.loader
        execute = loader.exec_module

        def execute_and_seed(module: ModuleType) -> None:
            execute(module)
            getattr(module, SEEDERS[name], int)(SEED % 2**32)

        loader.exec_module = execute_and_seed
        return spec


class Inputs:
    """The files and folders that this process reads: while they stay the same, so do its tests."""

    def __init__(self) -> None:
        self.read = {sys.executable}
        self.written: set[str] = set()
        self.events = {"open", "os.listdir", "os.scandir", "ctypes.dlopen"}
        sys.addaudithook(self.note)

    def note(self, event: str, args: tuple[Any, ...]) -> None:
        if event in self.events and isinstance(args[0], (str, bytes, os.PathLike)):
            writes = event == "open" and args[2] & (os.O_WRONLY | os.O_RDWR)
            (self.written if writes else self.read).add(os.path.abspath(os.fsdecode(args[0])))

    def finish(self) -> list[str]:
        self.events.clear()  # an audit hook cannot be removed
        modules = [
            object.__getattribute__(module, "__dict__")
            for module in list(sys.modules.values())
            if isinstance(module, ModuleType)
        ]
        files = {module.get("__file__") for module in modules}
        paths = (self.read | {file for file in files if isinstance(file, str)}) - self.written
        return sorted(path for path in paths if not path.startswith(("/proc/", "/sys/", "/dev/")))


INPUTS = Inputs() if __name__ == "__main__" and "XTASK_PYTEST_LISTING" in os.environ else None

try:
    import pytest
except ImportError:
    sys.exit(f"{sys.executable} has no pytest: install it there, or set the test's `python`")


def text_of(value: object) -> str:
    """A parameter as `param(name=value)` sees it. An address would differ from run to run."""
    if isinstance(value, enum.Enum):
        return value.name
    if isinstance(value, (list, tuple)):
        return ",".join(map(text_of, value))[:200]
    if isinstance(value, type) or callable(value):
        return str(getattr(value, "__name__", type(value).__name__))
    with contextlib.suppress(Exception):
        if " at 0x" not in (text := str(value)):
            return text[:200].replace("\0", r"\x00")  # it becomes an environment variable
    return type(value).__name__


def dumps(message: object) -> bytes:
    return json.dumps(message, ensure_ascii=False).encode(errors="replace") + b"\n"


def identify(items: list[pytest.Item]) -> dict[str, pytest.Item]:
    """By node id. pytest lets two items share one, so later ones get a number."""
    by_id: dict[str, pytest.Item] = {}
    for item in items:
        name, number = item.nodeid, 1
        while name in by_id:
            number += 1
            name = f"{item.nodeid}#{number}"
        by_id[name] = item
    return by_id


def skip_reason(report: pytest.TestReport | pytest.CollectReport) -> str:
    return str(report.longrepr[2] if isinstance(report.longrepr, tuple) else report.longrepr)


def verdict(reports: list[pytest.TestReport]) -> tuple[str, str]:
    """One status and reason from the reports of a test's set-up, call and teardown."""
    for report in sorted(reports, key=lambda report: report.when != "call"):
        if report.failed:
            crash = getattr(report.longrepr, "reprcrash", None)
            message = getattr(crash, "message", None) or report.longreprtext
            message = "\n".join(message.strip().splitlines()[:8])
            if report.when != "call":
                return "error", f"error in {report.when}: {message}"
            return ("xpassed" if message.startswith("[XPASS(strict)]") else "failed"), message
    # A subtest's skip is not the test's.
    for report in (report for report in reports if type(report) is pytest.TestReport):
        if hasattr(report, "wasxfail"):
            if report.skipped:
                return "xfailed", f"xfail: {report.wasxfail}".rstrip(": ")
            return "passed", "it passed in spite of an xfail mark that is not strict"
        if report.skipped:
            return "skipped", skip_reason(report)
    if any(report.when == "call" for report in reports):
        return "passed", ""
    return "error", "pytest did not call the test"


def tear_down(session: pytest.Session, keep: Any) -> str:
    """Ends the fixtures that the node `keep` is outside of. Returns what went wrong, if anything."""
    try:
        session._setupstate.teardown_exact(keep)
    except (KeyboardInterrupt, SystemExit):
        raise
    except BaseException as error:  # noqa: BLE001 - pytest.fail() raises no Exception
        traceback.print_exc()
        return repr(error)
    return ""


def flush() -> None:
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(Exception):
            stream.flush()
    LIBC.fflush(None)


LIBC = ctypes.CDLL(None)


@contextlib.contextmanager
def giving_up_on_error(session: pytest.Session) -> Iterator[None]:
    """For what pytest lets through: `pytest.exit`, and the SIGINT by which xtask stops a test."""
    try:
        yield
    except BaseException:  # noqa: BLE001 - a forked test must never return into the loop
        try:
            traceback.print_exc(limit=-LINES_OF_A_TRACEBACK // 2)
            tear_down(session, keep=None)
            flush()
        finally:
            os._exit(1)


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


def logs_live(config: pytest.Config) -> bool:
    has_logging = config.pluginmanager.has_plugin("logging-plugin")
    return has_logging and bool(config.getini("log_cli") or config.option.log_cli_level)


class Base:
    """What listing and running have in common."""

    def __init__(self) -> None:
        self.errors: list[str] = []
        self.skipped_files: list[dict[str, str]] = []

    @pytest.hookimpl(hookwrapper=True)
    def pytest_load_initial_conftests(self, early_config: pytest.Config) -> Iterator[None]:
        # No one process sees all tests: each would write its part of the coverage over the others'.
        early_config.known_args_namespace.cov_source = []
        yield

    @pytest.hookimpl(hookwrapper=True)
    def pytest_cmdline_main(self, config: pytest.Config) -> Iterator[None]:
        # xtask does the distributing and the stopping, whatever the ini file says.
        config.option.maxfail = 0
        if hasattr(config.option, "numprocesses"):
            config.option.numprocesses, config.option.dist = 0, "no"
        # These rest on one process that sees the whole run.
        vars(config.option).update(xmlpath=None, lf=False, failedfirst=False, stepwise=False)
        if config.option.basetemp:
            os.makedirs(config.option.basetemp, exist_ok=True)
            config.option.basetemp = os.path.join(config.option.basetemp, f"xtask-{os.getpid()}")
        yield

    def pytest_collectstart(self, collector: pytest.Collector) -> None:
        # For each file, so that its ids do not depend on which others are collected.
        if isinstance(collector, pytest.File):
            seed()

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.failed:
            ending = report.longreprtext.splitlines()[-LINES_OF_A_TRACEBACK:]
            self.errors.append("\n".join([f"in {report.nodeid or 'the root'}:", *ending]))
        elif report.skipped:
            self.skipped_files.append({"id": report.nodeid, "skip": skip_reason(report)})

    def pytest_runtest_logstart(self) -> None:
        seed()

    def write_listing(self, session: pytest.Session, path: str) -> None:
        tests: list[object] = []
        for name, item in identify(session.items).items():
            params = getattr(getattr(item, "callspec", None), "params", {})
            marks = (mark.name for mark in item.iter_markers() if mark.name != "parametrize")
            tests.append(
                {
                    "id": name,
                    "file": str(item.path),
                    "marks": list(dict.fromkeys(marks)),
                    "params": [[key, text_of(value)] for key, value in params.items()],
                }
            )
        inputs = INPUTS.finish() if INPUTS else []
        listing = {"tests": tests + self.skipped_files, "inputs": inputs, "errors": self.errors[:3]}
        Path(path).write_bytes(dumps(listing))


class Lister(Base):
    def __init__(self, listing: str) -> None:
        super().__init__()
        self.listing = listing

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> bool:
        self.write_listing(session, self.listing)
        return True


class OneTest(Base):
    """Plain pytest on one test, for a debugger."""

    def __init__(self, name: str) -> None:
        super().__init__()
        self.name = name

    @pytest.hookimpl(trylast=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        items[:] = [item for name, item in identify(items).items() if name == self.name]


class Server(Base):
    """Runs tests on request. Given a path for the listing, it writes that first."""

    def __init__(self, descriptor: int, listing: str) -> None:
        super().__init__()
        self.listing = listing
        os.set_inheritable(descriptor, False)
        self.socket = socket.socket(fileno=descriptor)
        self.socket.setblocking(True)
        self.requests = self.socket.makefile("rb")
        files = json.loads(self.requests.readline())["files"]
        self.files = None if files is None else {Path(file) for file in files}
        self.reports: list[pytest.TestReport] = []
        self.pid = os.getpid()
        self.has_forked = False

    def send(self, **message: object) -> None:
        flush()
        self.socket.sendall(dumps(message))

    def is_wanted(self, file: Path) -> bool:
        return self.files is None or file in self.files

    def pytest_ignore_collect(self, collection_path: Path) -> bool | None:
        is_other = not self.is_wanted(collection_path) and collection_path.name != "__init__.py"
        return True if is_other and collection_path.is_file() else None

    @pytest.hookimpl(hookwrapper=True)
    def pytest_report_teststatus(self) -> Generator[None, Any, None]:
        # Dots and names in a log could satisfy an assertion on it.
        outcome = yield
        if status := outcome.get_result():
            outcome.force_result((status[0], "", ""))

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self.reports.append(report)
        if report.failed:
            print("", report.longreprtext, sep="\n")

    def pytest_warning_recorded(self, warning_message: warnings.WarningMessage, when: str) -> None:
        if when == "runtest":
            seen = warning_message
            print(
                warnings.formatwarning(seen.message, seen.category, seen.filename, seen.lineno, "")
            )

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> bool:
        if self.listing:
            self.write_listing(session, self.listing)
        if self.errors:
            return True
        items = identify(session.items)
        if not logs_live(session.config):
            logging.root.addHandler(Unheard())
        # The long style quotes lines that never ran, in which an assertion on the log would find text.
        if session.config.option.tbstyle == "auto":
            session.config.option.tbstyle = "short"
        # A test that is stuck in native code then shows where, as one that crashes does.
        faulthandler.register(signal.SIGTERM, file=os.dup(2), chain=True)
        self.send(collected=[name for name, item in items.items() if self.is_wanted(item.path)])
        with giving_up_on_error(session):
            self.serve(items)
        if error := tear_down(session, keep=None):
            self.send(status="error", reason=f"error in the teardown of the session: {error}")
        # xtask knows of these. An exit code other than 0 then tells it of something else.
        session.testsfailed = 0
        return True

    def serve(self, items: dict[str, pytest.Item]) -> None:
        for line in self.requests:
            request = json.loads(line)
            item = items.get(request["test"])
            if item is None:
                self.send(status="error", reason="pytest no longer collects this test")
            elif request["isolation"] == "fork":
                self.run_forked(item, request)
            else:
                # With the session as the next item, only session-wide fixtures stay up.
                last = item.session if request["isolation"] == "session" else None
                self.run(item, items.get(request["next"], last), request)

    def run(self, item: pytest.Item, following: Any, request: dict[str, Any]) -> None:
        earlier = {name: os.environ.get(name) for name in request["env"]}
        os.environ.update(request["env"])
        if request["cwd"]:
            os.chdir(request["cwd"])
        self.reports.clear()
        # The test that was announced as the next one may not have come.
        error = tear_down(item.session, keep=item.parent)
        item.config.hook.pytest_runtest_protocol(item=item, nextitem=following)
        # After a plugin's request to stop, pytest would tear everything down after each test.
        vars(item.session).update(_shouldfail=False, _shouldstop=False)
        for name, value in earlier.items():
            os.environ.pop(name, None)
            os.environ.update({} if value is None else {name: value})
        if os.getpid() != self.pid:
            os._exit(0)  # a child that the test forked and did not end
        status, reason = verdict(self.reports)
        if error:
            status, reason = "error", f"error in the teardown of earlier tests' fixtures: {error}"
        self.send(status=status, reason=reason, was_forked=request["isolation"] == "fork")

    def run_forked(self, item: pytest.Item, request: dict[str, Any]) -> None:
        flush()
        if not self.has_forked:
            # Or else each child would go through what the import made, and so copy all its pages.
            gc.collect()
            self.has_forked = True
        child = os.fork()
        if child == 0:
            with giving_up_on_error(item.session):
                self.pid = os.getpid()
                os.setsid()
                self.run(item, None, request)
            os._exit(0)
        try:
            wait_status = os.waitpid(child, 0)[1]
        except KeyboardInterrupt:
            os._exit(1)  # the child was interrupted too, and has more to tell
        self.send(child=child, wait_status=wait_status)


def main() -> int:
    if int(pytest.__version__.split(".")[0]) < OLDEST_PYTEST:
        sys.exit(f"{sys.executable} has pytest {pytest.__version__}; xtask needs {OLDEST_PYTEST}")
    sys.path[0] = os.getcwd()  # as under `python -m pytest`
    sys.meta_path.insert(0, SeedOnImport())
    seed()
    # A nested pytest must not take these for its own.
    listing, channel, test = (
        os.environ.pop(f"XTASK_PYTEST_{name}", "") for name in ("LISTING", "CHANNEL", "TEST")
    )
    flags = ["--capture=no"]
    plugin: Base = OneTest(test)
    if listing or channel:
        plugin = Server(int(channel), listing) if channel else Lister(listing)
        flags += ["--verbosity=-1", "--no-header"]
    return int(pytest.main([*sys.argv[1:], *flags], plugins=[plugin]))


if __name__ == "__main__":
    sys.exit(main())
