"""Refuses a preloaded import that would have gone differently at the suite's own `import`.

Without `preload`, the ini file's `pythonpath` and a conftest's variables would have come first.
"""

from __future__ import annotations

import builtins
import os
import sys
from importlib.machinery import PathFinder
from types import FrameType
from typing import Any

from .bytecode import is_installed
from .preload import Import

ADVICE = "set it in the test's `env`, or remove `preload`"


def origin_of(package: str) -> str | None:
    spec = PathFinder.find_spec(package)
    return os.path.realpath(spec.origin) if spec and spec.origin else None


def is_set_by_suite(frame: FrameType) -> bool:
    """Whether the code that has changed `os.environ` is not that of an installed package."""
    while frame.f_back and frame.f_globals.get("__name__") in ("os", "collections.abc"):
        frame = frame.f_back
    return not is_installed(frame.f_code.co_filename)


class FirstImport:
    """Watches a fork until pytest has collected."""

    def __init__(self, imported: Import) -> None:
        self.imported = imported
        packages = {module.partition(".")[0] for module in imported.modules}
        self.origins = {package: origin_of(package) for package in packages}
        self.environment = dict(os.environ)
        self.changed: set[str] = set()
        self.usual_import, self.putenv, self.unsetenv = builtins.__import__, os.putenv, os.unsetenv
        vars(builtins).update(__import__=self.checking_import)
        vars(os).update(putenv=self.noting_putenv, unsetenv=self.noting_unsetenv)

    def noting_putenv(self, name: Any, value: Any) -> None:
        self.note_change(os.fsdecode(name), sys._getframe(1))
        self.putenv(name, value)

    def noting_unsetenv(self, name: Any) -> None:
        self.note_change(os.fsdecode(name), sys._getframe(1))
        self.unsetenv(name)

    def note_change(self, name: str, frame: FrameType) -> None:
        if name.startswith(("XTASK_PYTEST_", "PYTEST_", "COV_CORE_", "COVERAGE_")):
            return
        # Native code may have read any variable that the suite cares to set.
        if name in self.imported.variables or is_set_by_suite(frame):
            self.changed.add(name)

    def checking_import(self, name: str, *args: Any, **keys: Any) -> Any:
        package = name.partition(".")[0]
        if package in self.origins:
            self.check(package)
            del self.origins[package]
            if not self.origins:
                self.stop()
        return self.usual_import(name, *args, **keys)

    def check(self, package: str) -> None:
        early = f"`preload` has imported {package} before"
        for name in sorted(self.changed):
            if os.environ.get(name) != self.environment.get(name):
                raise RuntimeError(f"{early} the suite changed the variable {name}; {ADVICE}")
        origin, preloaded = origin_of(package), sys.modules[package].__dict__.get("__file__")
        if origin not in (None, self.origins[package], preloaded and os.path.realpath(preloaded)):
            raise RuntimeError(
                f"{early} the suite put {origin} on the path; as PYTHONPATH, {ADVICE}"
            )

    def stop(self) -> None:
        self.origins.clear()
        if builtins.__import__ == self.checking_import:
            vars(builtins).update(__import__=self.usual_import)
        vars(os).update(putenv=self.putenv, unsetenv=self.unsetenv)

    def pytest_collection_finish(self) -> None:
        self.stop()
