"""Turns the absolute paths that xtask passes into the arguments that pytest needs."""

from __future__ import annotations

import importlib.util
import os
from pathlib import Path

import pytest


def is_module(name: str) -> bool:
    if name.endswith(".py") or not all(part.isidentifier() for part in name.split(".")):
        return False
    try:
        spec = importlib.util.find_spec(name)
    except (AttributeError, ImportError, ValueError):
        return False
    return spec is not None and spec.origin is not None


def without_brackets(argument: str, start: Path) -> str:
    """pytest takes a `[` for the start of a test's parameters, even in the name of a folder above."""
    path, separator, test = argument.partition("::")
    if "[" not in path or not os.path.isabs(path):
        return argument
    return os.path.join(".", os.path.relpath(path, start)) + separator + test


class PyArgs:
    def __init__(self, names_by_path: dict[str, str]) -> None:
        self.names_by_path = names_by_path

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection(self, session: pytest.Session) -> None:
        config = session.config
        if config.option.pyargs:
            self.restore_module_names(config)
        start = config.invocation_params.dir
        config.args[:] = [without_brackets(argument, start) for argument in config.args]

    def restore_module_names(self, config: pytest.Config) -> None:
        # In an ini file the flag says nothing about `tests/ops`, though `ops` may be installed too.
        is_tests_own_flag = "--pyargs" in config.invocation_params.args
        for index, path in enumerate(config.args):
            if name := self.names_by_path.get(path):
                exists = os.path.exists(path.partition("::")[0])
                if not exists or is_tests_own_flag and is_module(name.partition("::")[0]):
                    config.args[index] = name
