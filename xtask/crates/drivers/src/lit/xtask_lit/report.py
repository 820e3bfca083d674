"""Reads what went wrong from lit's report on a test. Its form depends on lit's version and shell."""

from __future__ import annotations

import re
from itertools import zip_longest

# In characters. The log has the rest.
LONGEST_COMPLAINT = 500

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
# The line that announces a `RUN:` line has its number first or, under newer lits with bash, last.
RUN_LINE = re.compile(
    r"^(?:# |\+ : '|\$ \":\" \")?RUN: at line (\d+).*|^(?!# \| ).* # RUN: at line (\d+)$",
    re.MULTILINE,
)
# lit's own shell has these before each command's output, and after that of one that failed.
COMMAND = re.compile(r"^(?:# executed command: |\$ \").*", re.MULTILINE)
COMMAND_FAILED = "error: command failed with exit status"
# The cross is our FileCheck's.
COMPLAINT = re.compile(r"^× |(?i:error|exception): \S|Assertion .* failed")
# LLVM's FileCheck has the same words for every directive, which it quotes in the next line.
FAILED_DIRECTIVE = re.compile(r": error: [A-Z][\w-]*: ")


def last(pattern: str, text: str) -> str | None:
    found: list[str] = re.findall(pattern, text, re.MULTILINE)
    return found[-1] if found else None


def explain_failure(report: str) -> str:
    code = re.search(r"^Exit Code: (-?\d+)$", report, re.MULTILINE)
    if not code:
        return ""
    runs = list(RUN_LINE.finditer(report, code.end()))
    what = f"the RUN at line {runs[-1][1] or runs[-1][2]}" if runs else "its script"
    complaint = first_complaint(report[runs[-1].end() if runs else code.end() :])
    ending = f"{what} exited with {code[1]}"
    return f"{ending}: {complaint[:LONGEST_COMPLAINT]}" if complaint else ending


def first_complaint(output: str) -> str | None:
    """That of the first command that failed, since those after it in a pipeline fail in its wake."""
    commands = COMMAND.split(output)
    failed = [text.partition(COMMAND_FAILED)[0] for text in commands if COMMAND_FAILED in text]
    # bash starts a line with `+` to quote a command.
    lines = [
        re.sub(r"^# \| ", "", line).strip()
        for line in (failed[0] if failed else commands[-1]).splitlines()
        if not line.startswith("+")
    ]
    for line, following in zip_longest(lines, lines[1:], fillvalue=""):
        if FAILED_DIRECTIVE.search(line):
            return f"{line}: `{following}`"
        if COMPLAINT.search(line):
            return line.lstrip("× ")
    return None


def why_not_started(report: str) -> str | None:
    found = NEVER_STARTED.search(report)
    if not found and re.search(r"^Exit Code: 12[67]$", report, re.MULTILINE):
        found = BASH_CANNOT_START.search(report)
    return found[1] if found else None
