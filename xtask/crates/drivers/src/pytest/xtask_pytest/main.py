"""Chooses the plugins for what xtask asks: a listing, tests on request, or one test."""

from __future__ import annotations

import json
import os
import sys
from collections.abc import Callable

import pytest

from .channel import Channel
from .collection import Collection, identify
from .cover import Measure, Report
from .garbage import CollectAsUsual
from .options import Keys, Options
from .output import Output
from .pyargs import PyArgs
from .seeding import Seeding
from .server import Server
from .stacks import Stacks
from .worker import Worker


class Loop:
    def __init__(self, loop: Callable[[pytest.Session], None]) -> None:
        self.loop = loop

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> bool:
        self.loop(session)
        return True


class TakeLoop:
    """Runs `loop` in place of pytest's loop over the tests."""

    def __init__(self, loop: Callable[[pytest.Session], None]) -> None:
        self.loop = loop

    @pytest.hookimpl(trylast=True)
    def pytest_collection_finish(self, session: pytest.Session) -> None:
        # Of two hooks that want to be first, such as a conftest's and ours, the later one is.
        session.config.pluginmanager.register(Loop(self.loop))


class OneTest:
    """Plain pytest on one test, for a debugger."""

    def __init__(self, name: str) -> None:
        self.name = name

    @pytest.hookimpl(trylast=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        items[:] = [item for name, item in identify(items).items() if name == self.name]


def take_variable(name: str) -> str:
    """Removes it, so that a nested pytest does not take it for its own."""
    return os.environ.pop(f"XTASK_PYTEST_{name}", "")


def main(warnings: list[str], more_plugins: list[object]) -> int:
    listing, descriptor, test, names = map(take_variable, ("LISTING", "CHANNEL", "TEST", "NAMES"))
    keys = Keys(**json.loads(take_variable("KEYS") or "{}"))
    coverage, summary = take_variable("COVERAGE"), take_variable("SUMMARY")
    is_at_terminal = not (listing or descriptor or summary)
    options = Options(keys, is_at_terminal, measures=bool(coverage or summary))
    options.warnings += warnings
    if summary:
        return int(pytest.main(sys.argv[1:], plugins=[Report(summary), options]))
    plugins = [Stacks(), Seeding(), CollectAsUsual(), options, PyArgs(json.loads(names))]
    plugins += more_plugins
    if keys.spread:
        plugins.append(Worker(options))
    if coverage:
        plugins.append(Measure(coverage))
    server = None
    if descriptor:
        channel = Channel(int(descriptor))
        collection = Collection(channel.receive()["files"], listing, options)
        output = Output(keys.isolation)
        server = Server(channel, collection, output, keys.isolation)
        plugins += [collection, output, server, TakeLoop(server.loop)]
    elif listing:
        collection = Collection(None, listing, options)
        plugins += [collection, TakeLoop(collection.write_listing)]
    else:
        name, file = json.loads(test)
        plugins += [Collection([file], listing, options), OneTest(name)]
    code = int(pytest.main(sys.argv[1:], plugins=plugins))
    if server:
        server.send_summary()
    return 0 if server and server.has_reported_all() else code
