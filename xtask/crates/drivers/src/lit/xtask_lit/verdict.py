"""From lit's result to a case's status and reason."""

from __future__ import annotations

from typing import Any

from .report import explain_failure, last, why_not_started

STATUSES = {
    "PASS": "passed",
    "FIXED": "passed",
    "FLAKYPASS": "flaky",
    "XFAIL": "xfailed",
    "XPASS": "xpassed",
    "FAIL": "failed",
    "TIMEOUT": "timeout",
    "UNRESOLVED": "error",
    "UNSUPPORTED": "skipped",
    "SKIPPED": "skipped",
    "EXCLUDED": "skipped",
}


def verdict(result: Any) -> tuple[str, str]:
    code, report = result.code, result.output or ""
    # A suite may define codes of its own.
    status = STATUSES.get(code.name, "failed" if code.isFailure else "passed")
    if code.name == "PASS":
        return status, ""
    detail = ""
    if status in ("failed", "xfailed"):
        if complaint := why_not_started(report):
            return "error", f"lit says {code.name}, but a program could not start: {complaint}"
        detail = explain_failure(report)
    elif status == "timeout":
        detail = last(r"^Timeout: (.*)", report) or ""
    elif status in ("skipped", "error") and report.strip():
        lines = report.strip().splitlines()
        detail = lines[-1] if lines[0].startswith("Exception during") else lines[0]
        if detail.startswith("Exit Code: "):
            detail = last(r"^# (shell parser error.*)", report) or ""
    return status, f"lit says {code.name}: {detail}" if detail else f"lit says {code.name}"
