"""`%T` and `%t` are the case's own, since one test may run on several targets at once."""

from __future__ import annotations

import os
import tempfile
from typing import Any

import lit.formats
import lit.TestRunner


class Scratch:
    def __init__(self) -> None:
        # That of the running case. It need not exist yet.
        self.folder = ""
        self.run_with_lit = lit.TestRunner._runShTest
        lit.TestRunner.getTempPaths, lit.TestRunner._runShTest = self.paths, self.run_script

    def paths(self, test: Any) -> tuple[str, str]:
        start, name = os.path.split(test.getExecPath())
        # The commands start there, and lit makes it only on its way to `Output`.
        os.makedirs(start, exist_ok=True)
        if type(test.config.test_format) is not lit.formats.ShTest:
            os.makedirs(self.folder, exist_ok=True)
        output = os.path.join(self.folder, "Output")
        return output, os.path.join(output, name)

    def run_script(
        self, test: Any, litConfig: Any, useExternalSh: bool, script: list[str], tmpBase: str
    ) -> Any:
        """lit makes the folder of `tmpBase`. Most tests never name it, and would leave it empty."""
        # Every substitution keeps the folder's name, whatever it does to the slashes.
        name = os.path.basename(self.folder)
        is_named = any(name in line for line in script)
        if type(test.config.test_format) is lit.formats.ShTest and not (useExternalSh or is_named):
            tmpBase = os.path.join(tempfile.gettempdir(), "unused")
        return self.run_with_lit(test, litConfig, useExternalSh, script, tmpBase)
