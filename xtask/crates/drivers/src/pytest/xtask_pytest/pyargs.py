"""Under `--pyargs`, turns the paths that xtask made of module names back into those names."""

from __future__ import annotations

import importlib.util
import os

import pytest


def is_module(name: str) -> bool:
    if name.endswith(".py") or not all(part.isidentifier() for part in name.split(".")):
        return False
    try:
        spec = importlib.util.find_spec(name)
    except (AttributeError, ImportError, ValueError):
        return False
    return spec is not None and spec.origin is not None


class PyArgs:
    def __init__(self, names_by_path: dict[str, str]) -> None:
        self.names_by_path = names_by_path

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection(self, session: pytest.Session) -> None:
        config = session.config
        if not config.option.pyargs:
            return
        # In an ini file the flag says nothing about `tests/ops`, though `ops` may be installed too.
        is_tests_own_flag = "--pyargs" in config.invocation_params.args
        for index, path in enumerate(config.args):
            if name := self.names_by_path.get(path):
                exists = os.path.exists(path.partition("::")[0])
                if not exists or is_tests_own_flag and is_module(name.partition("::")[0]):
                    config.args[index] = name
