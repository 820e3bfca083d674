"""`%T` and `%t` are the case's own, since one test may run on several targets at once."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator
from typing import Any

import lit.TestRunner


class Scratch:
    def __init__(self) -> None:
        # That of the running case.
        self.folder = ""
        lit.TestRunner.getTempPaths = self.paths

    def paths(self, test: Any, *_: object, **__: object) -> tuple[str, str]:
        start, name = os.path.split(test.getExecPath())
        # The commands start there, and lit makes it only on its way to `Output`.
        os.makedirs(start, exist_ok=True)
        os.makedirs(self.folder, exist_ok=True)
        output = os.path.join(self.folder, "Output")
        return output, os.path.join(output, name)

    @contextlib.contextmanager
    def using(self, folder: str) -> Iterator[None]:
        """Most tests leave their folder empty, and then it is not kept."""
        self.folder, is_new = folder, not os.path.exists(folder)
        yield
        if is_new:
            with contextlib.suppress(OSError):
                os.rmdir(os.path.join(folder, "Output"))
                os.rmdir(folder)
