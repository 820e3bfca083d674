"""lit gives `RUN:` lines only a few of its variables. These are the ones that xtask adds."""

from __future__ import annotations

import os
from typing import Any

from lit.TestingConfig import TestingConfig

# By these a program tells which libraries it has loaded, and which functions it has run.
TRACING = ("LD_DEBUG", "LD_DEBUG_OUTPUT", "GCOV_PREFIX")


def pass_on(names: list[str]) -> None:
    """They are there before the configuration is read, which so has the last word."""
    from_defaults = TestingConfig.fromdefaults

    def with_ours(*args: Any, **keys: Any) -> Any:
        config = from_defaults(*args, **keys)
        for name, value in os.environ.items():
            if name in names or name in TRACING or name.startswith("XTASK_"):
                config.environment.setdefault(name, value)
        return config

    TestingConfig.fromdefaults = staticmethod(with_ours)


def set_for_case(environment: dict[str, str], variables: dict[str, str]) -> None:
    """Puts a case's own values where the configuration has put this process's."""
    for name, value in variables.items():
        earlier = os.environ.get(name)
        if not earlier:
            environment[name] = value
        elif name in environment:
            environment[name] = environment[name].replace(earlier, value)
