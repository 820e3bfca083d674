"""Loads the AOT op libraries that the suite names."""

import os

import torch


def pytest_configure() -> None:
    for variable in ("QUANTIZED_OPS_AOT_LIB", "SAMPLE_OPS_AOT_LIB"):
        if path := os.environ.get(variable):
            torch.ops.load_library(path)
