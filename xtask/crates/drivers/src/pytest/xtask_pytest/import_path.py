"""Gives tests the `sys.path` of a bare `pytest`, with the working folder as a last resort."""

from __future__ import annotations

import os
import sys
from importlib.machinery import ModuleSpec, PathFinder


class WorkingFolder:
    """Joins `sys.path` once an import needs it, which suites written for `python -m pytest` do.

    Any earlier, an unbuilt package in it could hide the installed one.
    """

    def __init__(self) -> None:
        # With the slash, a conftest's `if root not in sys.path` still puts the folder first.
        self.folder = os.path.join(os.getcwd(), "")

    def find_spec(self, name: str, path: object, target: object = None) -> ModuleSpec | None:
        if path is not None or self.folder in sys.path:
            return None
        spec = PathFinder.find_spec(name, [self.folder])
        if spec is not None:
            sys.path.append(self.folder)
        return spec


def is_safe() -> bool:
    """Such an interpreter puts neither the script's folder nor the working folder on the path."""
    return bool(getattr(sys.flags, "safe_path", sys.flags.isolated))


def replace_script_folder() -> None:
    if not is_safe():
        sys.path[0] = os.path.dirname(sys.executable)


def offer_working_folder() -> None:
    if not is_safe():
        sys.meta_path.append(WorkingFolder())
