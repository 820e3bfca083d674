"""What goes into a case's log.

lit's own report quotes each command, so an assertion on it could be satisfied by a `RUN:` line's
text. A test that passes therefore gets only what its commands printed.
"""

from __future__ import annotations

from typing import Any

import lit.TestRunner


class Transcript:
    def __init__(self) -> None:
        self.scripts: list[list[Any]] = []
        execute = lit.TestRunner.executeShCmd
        format_output = getattr(lit.TestRunner, "formatOutput", None)

        def execute_script(command: Any, shell: Any, results: list[Any], **keys: Any) -> Any:
            self.scripts.append(results)
            return execute(command, shell, results, **keys)

        def format_whole(title: str, data: str, limit: int | None = None) -> Any:
            # A sanitizer's report may come after any amount of output.
            assert format_output
            return format_output(title, data, None if title.startswith("command ") else limit)

        lit.TestRunner.executeShCmd = execute_script
        if format_output:
            lit.TestRunner.formatOutput = format_whole

    def take(self, report: str, has_passed: bool) -> str:
        """The log of the test that has just ended. Only lit's internal shell tells of commands."""
        scripts, self.scripts = self.scripts, []
        if not (has_passed and scripts):
            return report
        results = [done for script in scripts for done in script if done.command.args[0] != "@echo"]
        texts = [text for done in results for text in (done.stdout, done.stderr) if text]
        return "".join(text if text.endswith("\n") else f"{text}\n" for text in texts)
