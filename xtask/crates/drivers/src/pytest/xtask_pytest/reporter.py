"""Keeps pytest's terminal reporter out of the tests' logs, and spares it work that nobody reads.

Hooks are changed in place, since a wrapper would cost a quick test several percent.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import pytest

from .options import is_pytests_or_ours, is_wrapper

# Through these a plugin could learn of set-ups and teardowns that passed.
READING_HOOKS = (
    "pytest_report_teststatus",
    "pytest_sessionfinish",
    "pytest_terminal_summary",
    "pytest_unconfigure",
)


def without_progress(find_status: Callable[..., Any]) -> Callable[..., Any]:
    """Dots and names in a log could satisfy an assertion on it."""

    def call(*args: object) -> Any:
        status = find_status(*args)
        return status and (status[0], "", "")

    return call


def only_for_outcomes(note: Callable[..., Any]) -> Callable[..., Any]:
    def call(report: pytest.TestReport) -> None:
        if report.when == "call" or report.outcome != "passed":
            note(report)

    return call


def needs_every_report(config: pytest.Config) -> bool:
    for name in READING_HOOKS:
        if not all(map(is_pytests_or_ours, getattr(config.hook, name).get_hookimpls())):
            return True
    return getattr(config.option, "durations", None) is not None


def quiet_reporter(config: pytest.Config) -> None:
    if not needs_every_report(config):
        reporter = config.pluginmanager.get_plugin("terminalreporter")
        for found in config.hook.pytest_runtest_logreport.get_hookimpls():
            if found.plugin is reporter and is_pytests_or_ours(found):
                found.function = only_for_outcomes(found.function)  # type: ignore[misc]
    for found in config.hook.pytest_report_teststatus.get_hookimpls():
        if not is_wrapper(found):
            found.function = without_progress(found.function)  # type: ignore[misc]
