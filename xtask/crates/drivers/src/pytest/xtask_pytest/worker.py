"""Makes this process look like one of pytest-xdist's workers, though there is no controller."""

from __future__ import annotations

import functools
import os
import sys
from collections.abc import Callable, Iterator
from typing import Any

import pytest

from . import temporary
from .options import Options

CONTROLLER_HOOKS = (
    "pytest_configure_node",
    "pytest_handlecrashitem",
    "pytest_testnodedown",
    "pytest_testnodeready",
    "pytest_xdist_make_scheduler",
    "pytest_xdist_node_collection_finished",
    "pytest_xdist_setupnodes",
)


def package_of(thing: Any) -> str:
    module = getattr(thing, "__module__", None) or thing.__name__
    return str(module).partition(".")[0]


def as_plain_run(function: Callable[..., Any], config: pytest.Config) -> Callable[..., Any]:
    @functools.wraps(function)
    def call(*args: object) -> Any:
        workerinput = vars(config).pop("workerinput")
        try:
            return function(*args)
        finally:
            vars(config)["workerinput"] = workerinput

    return call


class Fixtures:
    """xdist's own, for an interpreter that does not have it."""

    @pytest.fixture(scope="session")
    def worker_id(self, request: pytest.FixtureRequest) -> Any:
        return vars(request.config)["workerinput"]["workerid"]

    @pytest.fixture(scope="session")
    def testrun_uid(self, request: pytest.FixtureRequest) -> Any:
        return vars(request.config)["workerinput"]["testrunuid"]


class Worker:
    def __init__(self, options: Options) -> None:
        self.options = options
        # Under --debug, the one process has been given no seat.
        self.name = os.environ.setdefault("PYTEST_XDIST_WORKER", "gw0")
        self.count = int(os.environ.setdefault("PYTEST_XDIST_WORKER_COUNT", "1"))
        self.run = os.environ.setdefault("PYTEST_XDIST_TESTRUNUID", os.urandom(16).hex())

    @pytest.hookimpl(hookwrapper=True)
    def pytest_cmdline_main(self, config: pytest.Config) -> Iterator[None]:
        workerinput = {
            "workerid": self.name,
            "workercount": self.count,
            "testrunuid": self.run,
            "mainargv": sys.argv,
        }
        vars(config).update(workerinput=workerinput, workeroutput={})
        manager = config.pluginmanager
        # Installed plugins would look in `workerinput` for what their part in the controller put there.
        installed = {package_of(plugin) for plugin, _ in manager.list_plugin_distinfo()}
        for hook in config.hook.pytest_configure, config.hook.pytest_sessionstart:
            for found in hook.get_hookimpls():
                if package_of(found.function) in installed:
                    found.function = as_plain_run(found.function, config)  # type: ignore[misc]
        if not hasattr(config.hook, "pytest_configure_node"):
            config.addinivalue_line("markers", "xdist_group(name): these tests share a worker")
            manager.register(Fixtures())
        yield

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionstart(self, session: pytest.Session) -> None:
        temporary.share_base(session.config, self.run, self.name)

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        for plugin in session.config.pluginmanager.get_plugins():
            if getattr(plugin, "__name__", "").endswith("conftest"):
                for hook in CONTROLLER_HOOKS:
                    if hasattr(plugin, hook):
                        self.options.warnings.append(
                            f"the hook {hook} is never called: there is no controller process"
                        )
