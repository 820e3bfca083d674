"""From lit's result to a case's status and reason."""

from __future__ import annotations

import re
from typing import Any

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

# What lit's shell, bash and the dynamic loader say of a program that never started.
NEVER_STARTED = re.compile(
    r"^(?:# \| )?("
    r"'[^\n]*': command not found"
    r"|Could not create process \([^\n]*"
    r"|[^\n]*\.script: line \d+: [^\n]*: (?:command not found|cannot execute[^\n]*)"
    r"|[^\s:][^\n:]*: error while loading shared libraries: [^\n]*"
    r")$",
    re.MULTILINE,
)
# bash says these of a redirection too, but then exits with 1.
BASH_CANNOT_START = re.compile(
    r"\.script: line \d+: ([^\n]*: (?:No such file or directory|Permission denied))$", re.MULTILINE
)


def last(pattern: str, text: str) -> str | None:
    found: list[str] = re.findall(pattern, text, re.MULTILINE)
    return found[-1] if found else None


def explain_failure(report: str) -> str:
    line = last(r"^(?:# |\+ : '|\$ \":\" \")?RUN: at line (\d+)", report)
    code = re.search(r"^Exit Code: (-?\d+)$", report, re.MULTILINE)
    if not code:
        return ""
    return f"{f'the RUN at line {line}' if line else 'its script'} exited with {code[1]}"


def why_not_started(report: str) -> str | None:
    found = NEVER_STARTED.search(report)
    if not found and re.search(r"^Exit Code: 12[67]$", report, re.MULTILINE):
        found = BASH_CANNOT_START.search(report)
    return found[1] if found else None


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
