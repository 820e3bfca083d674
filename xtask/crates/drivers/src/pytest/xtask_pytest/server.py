"""Runs the tests that xtask asks for, one by one, in this process or in forks of it."""

from __future__ import annotations

import atexit
import contextlib
import gc
import os
import traceback
from collections.abc import Iterator, Mapping
from typing import Any

import pytest

from . import forking, temporary
from .channel import Channel
from .collection import Collection, identify
from .output import Output, flush
from .teardown import keeping_session_fixtures, tear_down
from .verdict import exception_of, verdict

FRAMES_SHOWN = 15


@contextlib.contextmanager
def giving_up_on_error(session: pytest.Session) -> Iterator[None]:
    """For what pytest lets through: `pytest.exit`, and the SIGINT by which xtask stops a test."""
    try:
        yield
    except BaseException:  # noqa: BLE001 - a forked test must never return into the loop
        try:
            traceback.print_exc(limit=-FRAMES_SHOWN)
            tear_down(session, keep=None)
            temporary.unlock(session.config)
            flush()
        finally:
            os._exit(1)


class OwnVariables:
    """Those of one test. They stay until the next test starts."""

    def __init__(self) -> None:
        self.originals: dict[str, str | None] = {}

    def replace_with(self, variables: Mapping[str, str]) -> None:
        for name, original in self.originals.items():
            if original is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = original
        self.originals = {name: os.environ.get(name) for name in variables}
        os.environ.update(variables)


class ReportedFailure(int):
    """pytest's exit status for failed tests, as opposed to an equal one that a hook has set."""


class Server:
    def __init__(
        self, channel: Channel, collection: Collection, output: Output, isolation: str
    ) -> None:
        self.isolation = isolation
        self.tells_of_call = False
        self.channel = channel
        self.collection = collection
        self.output = output
        self.reports: list[pytest.TestReport] = []
        self.variables = OwnVariables()
        self.pid = os.getpid()
        self.forks = 0
        self.session: pytest.Session | None = None

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self.reports.append(report)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_call(self) -> None:
        if self.tells_of_call:
            self.channel.send(is_calling=True)

    def loop(self, session: pytest.Session) -> None:
        self.collection.write_listing(session)
        if self.collection.errors:
            return
        items = identify(session.items)
        self.output.start(session.config)
        if self.isolation == "fork":
            forking.end_native_threads()
        wanted = [name for name, item in items.items() if self.collection.is_wanted(item.path)]
        self.channel.send(collected=wanted, hang_hint=forking.hang_hint)
        with giving_up_on_error(session):
            self.serve(items)
        self.variables.replace_with({})
        for gate in self.collection.options.unjudged_gates:
            self.channel.send(status="error", reason=gate)
        if error := tear_down(session, keep=None):
            reason = f"error in the teardown of the session: {error}"
            self.channel.send(status="error", reason=reason)

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> Iterator[None]:
        if session.exitstatus == pytest.ExitCode.TESTS_FAILED:
            session.exitstatus = ReportedFailure(session.exitstatus)
        if not self.collection.errors:
            self.session = session
        yield

    def has_reported_all(self) -> bool:
        """Whether pytest's exit status says only that tests failed, which xtask knows already."""
        return self.session is not None and isinstance(self.session.exitstatus, ReportedFailure)

    def send_summary(self) -> None:
        if self.output.terminal and os.getpid() == self.pid:
            self.channel.send(summary="".join(self.output.terminal.summary))

    def serve(self, items: dict[str, pytest.Item]) -> None:
        while request := self.channel.receive():
            item = items.get(request["test"])
            if item is None:
                self.channel.send(status="error", reason="pytest no longer collects this test")
            elif self.isolation == "fork":
                self.run_forked(item, request)
            else:
                self.send_verdict(self.run(item, items.get(request.get("next", "")), request))

    def run(self, item: pytest.Item, nextitem: pytest.Item | None, request: dict[str, Any]) -> str:
        """Returns what went wrong in the teardown of earlier tests' fixtures, if anything."""
        if "cwd" in request:
            os.chdir(request["cwd"])
        self.reports.clear()
        self.tells_of_call = request["asks_if_called"]
        self.variables.replace_with(request["env"])
        # The test that was announced as the next one may not have come.
        error = tear_down(item.session, keep=item.parent)
        if nextitem is None and self.isolation == "session":
            with keeping_session_fixtures(item.session):
                item.config.hook.pytest_runtest_protocol(item=item, nextitem=None)
        else:
            item.config.hook.pytest_runtest_protocol(item=item, nextitem=nextitem)
        # After a plugin's request to stop, pytest would tear everything down after each test.
        vars(item.session).update(_shouldfail=False, _shouldstop=False)
        if os.getpid() != self.pid:
            os._exit(0)  # a child that the test forked and did not end
        return error

    def send_verdict(self, error: str) -> None:
        status, reason = verdict(self.reports)
        if error:
            status, reason = "error", f"error in the teardown of earlier tests' fixtures: {error}"
        cause = exception_of(self.reports) if status == "xfailed" else ""
        was_forked = self.isolation == "fork"
        self.channel.send(status=status, reason=reason, cause=cause, was_forked=was_forked)

    def run_forked(self, item: pytest.Item, request: dict[str, Any]) -> None:
        flush()
        if self.forks == 0:
            temporary.make_base(item.config)
            # Or else each child would go through what the import made, and so copy all its pages.
            gc.collect()
        self.forks += 1
        files = forking.readable_files()
        child = forking.fork_for_test(request["env"])
        if child == 0:
            with giving_up_on_error(item.session):
                self.pid = os.getpid()
                os.setsid()
                temporary.use_subfolder(item.config, str(self.forks))
                forking.reopen(files)
                # The import's exit handlers could delete what later tests need. The test's own run.
                atexit._clear()
                error = self.run(item, None, request)
                atexit._run_exitfuncs()
                self.send_verdict(error)
            forking.end(any(report.failed for report in self.reports))
        try:
            wait_status = os.waitpid(child, 0)[1]
        except KeyboardInterrupt:
            temporary.unlock(item.config)
            os._exit(1)  # the child was interrupted too, and has more to tell
        if wait_status:
            item.session.testsfailed += 1
        self.channel.send(child=child, wait_status=wait_status)
