"""Starts the wheel's guard in an interpreter that has the wheel only on PYTHONPATH, and so reads no `.pth` file."""

import importlib.machinery
import importlib.util
import os
import sys

importlib.import_module("xtask_wheel_guard")

# This file hides the interpreter's own.
later = sys.path[sys.path.index(os.path.dirname(__file__)) + 1 :]
hidden = importlib.machinery.PathFinder.find_spec("sitecustomize", later)
if hidden and hidden.loader:
    hidden.loader.exec_module(importlib.util.module_from_spec(hidden))
