"""From pytest's reports to xtask's statuses."""

from __future__ import annotations

import pytest

# As xtask has it.
FURTHER_FAILURE = "\nalso: "
MOST_FAILURES = 10


def skip_reason(report: pytest.TestReport | pytest.CollectReport) -> str:
    return str(report.longrepr[2] if isinstance(report.longrepr, tuple) else report.longrepr)


def exception_of(reports: list[pytest.TestReport]) -> str:
    crashes = (getattr(report.longrepr, "reprcrash", None) for report in reports)
    return "\n".join(crash.message for crash in crashes if crash)


def message_of(failure: pytest.TestReport) -> str:
    crash = getattr(failure.longrepr, "reprcrash", None)
    message = getattr(crash, "message", None) or failure.longreprtext
    message = "\n".join(message.strip().splitlines()[:8])
    return f"error in {failure.when}: {message}" if is_of_fixture(failure) else message


def is_of_fixture(report: pytest.TestReport) -> bool:
    # pytest-forked reports a crash under no known phase.
    return report.when in ("setup", "teardown")


def verdict(reports: list[pytest.TestReport]) -> tuple[str, str]:
    """One status and reason from the reports of a test's set-up, call, subtests and teardown."""
    failures = [report for report in reports if report.failed]
    if failures:
        messages = list(dict.fromkeys(map(message_of, failures)))
        # The last may be the teardown's.
        del messages[MOST_FAILURES:-1]
        reason = FURTHER_FAILURE.join(messages)
        if is_of_fixture(failures[0]):
            return "error", reason
        return ("xpassed" if reason.startswith("[XPASS(strict)]") else "failed"), reason
    for report in reports:
        # A subtest's skip is not the test's, nor is that of a teardown after the test has run.
        if type(report) is not pytest.TestReport or report.when == "teardown":
            continue
        if hasattr(report, "wasxfail"):
            if report.skipped:
                reason = f"xfail: {report.wasxfail}".rstrip(": ")
                remark = "; it was never called" if report.when == "setup" else ""
                return "xfailed", reason + remark
            return "passed", "it passed in spite of an xfail mark that is not strict"
        if report.skipped:
            return "skipped", skip_reason(report)
    if any(report.when == "call" for report in reports):
        return "passed", ""
    return "error", "pytest did not call the test"
