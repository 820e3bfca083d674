"""`coverage = true`: each process measures with pytest-cov, and one more reports on all their data."""

from __future__ import annotations

import os
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pytest


def coverage_of(config: pytest.Config) -> Any:
    """None unless pytest-cov is measuring."""
    controller = getattr(config.pluginmanager.get_plugin("_cov"), "cov_controller", None)
    return controller and controller.cov


class Measure:
    def __init__(self, folder: str) -> None:
        self.data_file = os.path.join(folder, f"data-{os.getpid()}")
        self.coverage: Any = None

    @pytest.hookimpl(hookwrapper=True)
    def pytest_load_initial_conftests(self, early_config: pytest.Config) -> Iterator[None]:
        options = vars(early_config.known_args_namespace)
        options.update(cov_report={"": None}, cov_append=True)
        # It stays set, so that the processes that tests start leave their data here too.
        os.environ["COVERAGE_FILE"] = self.data_file
        yield
        options["cov_fail_under"] = None
        self.coverage = coverage_of(early_config)

    def pytest_runtest_logfinish(self) -> None:
        # This stores what was measured. A later test may crash, and a forked one has no later chance.
        if self.coverage:
            self.coverage.switch_context("")


class Report:
    """Runs pytest on no tests, with the data in the place from which pytest-cov combines its own."""

    def __init__(self, folder: str) -> None:
        self.folder = Path(folder)

    @pytest.hookimpl(hookwrapper=True, trylast=True)
    def pytest_cmdline_main(self, config: pytest.Config) -> Iterator[None]:
        config.option.verbose = -2  # or it would say that no tests ran
        yield

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection(self, session: pytest.Session) -> bool:
        session.testscollected = 1
        return True

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> bool:
        if coverage := coverage_of(session.config):
            # Those are about this process's own data.
            warnings = ["no-data-collected", "module-not-imported"]
            coverage.set_option("run:disable_warnings", warnings)
            data_file = coverage.get_data().base_filename()
            for number, file in enumerate(self.folder.glob("data-*")):
                if not file.name.endswith("-journal"):
                    shutil.copy(file, f"{data_file}.xtask-{os.getpid()}-{number}")
        return True
