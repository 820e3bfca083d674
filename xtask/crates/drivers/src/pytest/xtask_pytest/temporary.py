"""Keeps the folders of `tmp_path` where pytest's own pruning finds them."""

from __future__ import annotations

import contextlib
import os
from pathlib import Path
from typing import Any

import pytest


def factory_of(config: pytest.Config) -> Any:
    """None under `-p no:tmpdir`."""
    return getattr(config, "_tmp_path_factory", None)


def make_base(config: pytest.Config) -> None:
    """Before the first fork. A child runs no exit handlers, so it would leave its own locked."""
    if factory := factory_of(config):
        with contextlib.suppress(OSError):  # the tests that need it will say why
            factory.getbasetemp()


def use_subfolder(config: pytest.Config, name: str) -> None:
    """In a child. Its session-wide fixtures may make folders of fixed names again."""
    factory = factory_of(config)
    if factory and factory._basetemp:
        factory._given_basetemp, factory._basetemp = factory._basetemp / name, None


def unlock(config: pytest.Config) -> None:
    """For a process that is about to end without its exit handlers."""
    factory = factory_of(config)
    if factory and factory._basetemp and not factory._given_basetemp:
        lock = Path(factory._basetemp, ".lock")
        with contextlib.suppress(OSError):
            if lock.read_text() == str(os.getpid()):
                lock.unlink()
