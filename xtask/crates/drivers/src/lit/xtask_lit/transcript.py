"""What goes into a case's log.

lit's own report quotes each command, so an assertion on it could be satisfied by a `RUN:` line's
text. A test that passes therefore gets only what its commands printed.
"""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any

import lit.TestRunner
import lit.util

# An external shell quotes the commands on its stderr. These characters tell those lines from output.
MARK = "\x1f\x1e"
QUOTED_COMMAND = re.compile(rf"(?:\++ )?{MARK}.*\n")
# How lit's script starts to announce a `RUN:` line.
ANNOUNCEMENT = "{ set +x; } 2>/dev/null && echo "
# The lines in which GoogleTest names its tests, in lit's GoogleTest format.
GOOGLE_TEST_NAMES = re.compile(r"(\[(?: RUN      |       OK |  SKIPPED |----------)\]) .*")


def mark_quoted_commands(script: Path) -> None:
    """The script keeps its line numbers."""
    text = script.read_bytes().replace(ANNOUNCEMENT.encode(), (ANNOUNCEMENT + MARK).encode())
    script.write_bytes(f"PS4='+ {MARK}';".encode() + text)


class Transcript:
    def __init__(self) -> None:
        # The results of each script of lit's internal shell, which lit fills in as it goes.
        self.scripts: list[list[Any]] = []
        # What the programs printed that lit started itself, such as an external shell.
        self.outputs: list[str] = []
        self.usual_execute_script = lit.TestRunner.executeShCmd
        self.usual_execute_program = lit.util.executeCommand
        self.usual_format: Any = getattr(lit.TestRunner, "formatOutput", None)
        lit.TestRunner.executeShCmd = self.execute_script
        lit.util.executeCommand = self.execute_program
        if self.usual_format:
            lit.TestRunner.formatOutput = self.format_whole

    def execute_script(
        self, command: Any, shell: Any, results: Any, *args: Any, **keys: Any
    ) -> Any:
        self.scripts.append(results)
        return self.usual_execute_script(command, shell, results, *args, **keys)

    def execute_program(self, command: Any, *args: Any, **keys: Any) -> Any:
        is_shell = len(command) > 1 and str(command[-2]).endswith("sh")
        if is_shell and str(command[-1]).endswith(".script"):
            mark_quoted_commands(Path(command[-1]))
        out, err, *rest = self.usual_execute_program(command, *args, **keys)
        if "GTEST_OUTPUT" in (keys.get("env") or {}):
            self.outputs += GOOGLE_TEST_NAMES.sub(r"\1", out), err
        else:
            self.outputs += QUOTED_COMMAND.sub("", out), QUOTED_COMMAND.sub("", err)
        return out.replace(MARK, ""), err.replace(MARK, ""), *rest

    def format_whole(self, title: str, data: str, *args: Any, **keys: Any) -> Any:
        # A sanitizer's report may come after any amount of output.
        if title.startswith("command "):
            keys["limit"] = None
        return self.usual_format(title, data, *args, **keys)

    def take(self, report: str, has_passed: bool) -> str:
        """The log of the test that has just ended."""
        scripts, self.scripts = self.scripts, []
        texts, self.outputs = self.outputs, []
        if not has_passed or not (scripts or texts):
            # A command that has timed out leaves its marks in the report.
            return report.replace(MARK, "")
        results = [done for script in scripts for done in script if done.command.args[0] != "@echo"]
        texts += [text for done in results for text in (done.stdout, done.stderr)]
        return "".join(text if text.endswith("\n") else f"{text}\n" for text in texts if text)
