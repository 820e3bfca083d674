"""A plugin that writes pytest's own counts as xtask's statuses, into the file that $STATUSES names.

With $ALONE, each test has its fixtures to itself, as if pytest had been started for it alone.
"""

import json
import os
from collections import defaultdict
from pathlib import Path
from typing import Any

import pytest


@pytest.hookimpl(tryfirst=True)
def pytest_runtestloop(session: pytest.Session) -> bool | None:
    if not os.environ.get("ALONE"):
        return None
    for item in session.items:
        item.config.hook.pytest_runtest_protocol(item=item, nextitem=None)
    return True


def status_of(counted: list[tuple[str, Any]]) -> str:
    """From the categories in which pytest has counted a test's reports."""
    for category, report in counted:
        if category == "failed":
            return "xpassed" if report.longreprtext.startswith("[XPASS(strict)]") else "failed"
    if any(category == "error" for category, _ in counted):
        return "error"
    own = {report.when: category for category, report in counted if not hasattr(report, "context")}
    category = own.get("call") or own.get("setup") or own["collect"]
    return "passed" if category == "xpassed" else category


def pytest_terminal_summary(terminalreporter: Any) -> None:
    by_test = defaultdict(list)
    for category in ("passed", "failed", "error", "skipped", "xfailed", "xpassed"):
        for report in terminalreporter.stats.get(category, []):
            by_test[report.nodeid].append((category, report))
    statuses = {name: status_of(counted) for name, counted in by_test.items()}
    Path(os.environ["STATUSES"]).write_text(json.dumps(statuses))
