"""Seeds the random generators before each file is collected and before each test."""

from __future__ import annotations

import importlib.machinery
import os
import random
import sys
from types import ModuleType
from typing import Any

import pytest

SEED = int(os.environ.get("XTASK_SEED", "0"))
SEEDERS = {"numpy.random": "seed", "torch": "manual_seed"}


def seed() -> None:
    random.seed(SEED)
    for name, function in SEEDERS.items():
        if hasattr(sys.modules.get(name), function):
            getattr(sys.modules[name], function)(SEED % 2**32)


class SeedOnImport:
    """Seeds a library as soon as it is imported: importing it ourselves would cost seconds."""

    def find_spec(self, name: str, path: Any, target: ModuleType | None = None) -> Any:
        spec = importlib.machinery.PathFinder.find_spec(name, path) if name in SEEDERS else None
        if spec is None or spec.loader is None:
            return None
        loader: Any = spec.loader
        execute = loader.exec_module

        def execute_and_seed(module: ModuleType) -> None:
            execute(module)
            getattr(module, SEEDERS[name], int)(SEED % 2**32)

        loader.exec_module = execute_and_seed
        return spec


class Seeding:
    def __init__(self) -> None:
        sys.meta_path.insert(0, SeedOnImport())
        seed()

    def pytest_collectstart(self, collector: pytest.Collector) -> None:
        # For each file, so that its ids do not depend on which others are collected.
        if isinstance(collector, pytest.File):
            seed()

    def pytest_runtest_logstart(self) -> None:
        seed()
