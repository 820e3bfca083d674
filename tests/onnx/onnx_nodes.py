"""ONNX's node tests, and its reference evaluator in the form that they take a backend in."""

from __future__ import annotations

import warnings
from typing import Any

from onnx.backend.test.loader import load_model_tests
from onnx.reference import ReferenceEvaluator

# Some tests' data overflows on purpose.
with warnings.catch_warnings():
    warnings.simplefilter("ignore", RuntimeWarning)
    load_model_tests(kind="node")


class Reference:
    def __init__(self, model: Any) -> None:
        self.evaluator = ReferenceEvaluator(model)

    @classmethod
    def prepare(cls, model: Any, device: str) -> Reference:
        return cls(model)

    @staticmethod
    def supports_device(device: str) -> bool:
        return device == "CPU"

    def run(self, inputs: list[Any]) -> Any:
        return self.evaluator.run(None, dict(zip(self.evaluator.input_names, inputs, strict=True)))
