"""Keeps the folders of `tmp_path` where pytest's own pruning finds them."""

from __future__ import annotations

import contextlib
import fcntl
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


def share_base(config: pytest.Config, run: str, worker: str) -> None:
    """Puts the folders of one run's workers into a new one, where xdist's suites keep what they share."""
    factory = factory_of(config)
    if not factory:
        return
    if factory._given_basetemp:
        shared = factory._given_basetemp.with_name(f"xtask-{run}")
    else:
        # The second half of the run's id stands for the suite, so there is one note for each.
        note_path = Path(__file__).parent.with_name(f"base-{run[len(run) // 2 :]}")
        with note_path.open("a+") as note:
            fcntl.flock(note, fcntl.LOCK_EX)
            note.seek(0)
            noted_run, _, path = note.read().partition(" ")
            shared = Path(path) if noted_run == run else factory.getbasetemp()
            note.truncate(0)
            note.write(f"{run} {shared}")
    shared.mkdir(mode=0o700, parents=True, exist_ok=True)
    factory._given_basetemp, factory._basetemp = shared / f"{worker}-{os.getpid()}", None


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
