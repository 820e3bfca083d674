"""Keeps a released wheel from using, in its tests, what its users will not have.

Its venv holds the packages of the tests too, and Python looks in the working folder. So this module, which
starts with the interpreter, refuses two kinds of import:

- by the wheel's own code, of anything but the standard library and what the wheel declares;
- by any code, of the package's sources in the checkout.
"""

from __future__ import annotations

import builtins
import json
import os
import sys
from importlib.machinery import ModuleSpec, PathFinder

STANDARD_LIBRARY = os.path.dirname(os.__file__)
RULES_NAME = "xtask-wheel.json"
TEST_FOLDERS = ("test", "tests", "testing")


def is_test_code(path: str) -> bool:
    parts = os.path.splitext(path)[0].split(os.sep)
    starts, ends = ("test_", "conftest", "pytest_", "lit."), ("_test", ".test")
    is_test_file = parts[-1].startswith(starts) or parts[-1].endswith(ends)
    return is_test_file or any(part in TEST_FOLDERS for part in parts)


def is_standard(path: str) -> bool:
    # Its extension modules may lie beside it, in lib64.
    is_inside = path.startswith(STANDARD_LIBRARY + os.sep) or "/lib-dynload/" in path
    return is_inside and "/site-packages/" not in path and "/dist-packages/" not in path


class Wheel:
    def __init__(self, site: str) -> None:
        with open(os.path.join(site, RULES_NAME), encoding="utf-8") as file:
            rules = json.load(file)
        self.site = site
        self.name: str = rules["name"]
        self.files = {os.path.join(site, file) for file in rules["files"] if not is_test_code(file)}
        self.allowed = set(rules["allowed"])
        self.owners: dict[str, str] = rules["owners"]
        self.source_folders: list[str] = list(map(os.path.realpath, rules["source_folders"]))

    def may_import(self, name: str) -> bool:
        if name in self.allowed or name == "__main__":
            return True
        attributes = getattr(sys.modules.get(name), "__dict__", {})
        path = attributes.get("__file__") or next(iter(attributes.get("__path__", ())), None)
        if not isinstance(path, str) or is_standard(path):
            return True
        # A package may put one of its own folders on `sys.path`.
        return os.path.relpath(path, self.site).split(os.sep)[0] in self.allowed

    def refusal(self, name: str) -> ModuleNotFoundError:
        if name in self.owners:
            why = f"the wheel of `{self.name}` does not declare the package `{self.owners[name]}`"
        else:
            why = f"the wheel of `{self.name}` neither holds nor declares it"
        return ModuleNotFoundError(f"No module named {name!r}: {why}", name=name)

    def is_source(self, name: str) -> bool:
        """Whether the checkout has a module of this name that is not there for the tests."""
        spec = PathFinder.find_spec(name, self.source_folders)
        if spec is None or is_test_code(name):
            return False
        if spec.submodule_search_locations is None or name in self.allowed:
            return True
        folders = [os.path.join(folder, name) for folder in self.source_folders]
        files = [file for folder in folders for _, _, files in os.walk(folder) for file in files]
        return any(file.endswith(".py") for file in files) and not any(map(is_test_code, files))

    def find_spec(self, name: str, path: object, target: object = None) -> ModuleSpec | None:
        if path is not None or not self.is_source(name):
            return None
        others = [entry for entry in sys.path if os.path.realpath(entry) not in self.source_folders]
        spec = PathFinder.find_spec(name, others)
        # An editable package that the wheel declares has a finder of its own.
        if spec is None and name not in self.allowed:
            raise self.refusal(name)
        return spec


def start() -> None:
    sites = dict.fromkeys(sys.path)
    wheels = [Wheel(site) for site in sites if os.path.isfile(os.path.join(site, RULES_NAME))]
    by_file = {file: wheel for wheel in wheels for file in wheel.files}
    real_import = builtins.__import__

    def guarded_import(name: str, globals=None, locals=None, fromlist=(), level: int = 0):  # type: ignore[no-untyped-def]
        __tracebackhide__ = True
        top = name.partition(".")[0]
        try:
            module = real_import(name, globals, locals, fromlist, level)
        except ModuleNotFoundError as error:
            for wheel in wheels:
                if error.name == top and top in wheel.owners:
                    error.msg = wheel.refusal(top).msg
            raise
        # C code passes a list. It imports what it is told to, as `pickle` does.
        if level == 0 and isinstance(globals, dict) and not isinstance(fromlist, list):
            importer = by_file.get(globals.get("__file__", ""))
            if importer and not importer.may_import(top):
                raise importer.refusal(top)
        return module

    builtins.__import__ = guarded_import
    place = sys.meta_path.index(PathFinder)
    sys.meta_path[place:place] = wheels


start()
