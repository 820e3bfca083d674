"""A small module through ExecuTorch's Arm backend. Each pipeline asserts that all is delegated."""

import os

import pytest
import torch
from executorch.backends.arm.test.tester.test_pipeline import (
    EthosU55PipelineINT,
    EthosU85PipelineINT,
    TosaPipelineFP,
    TosaPipelineINT,
)

OPERATORS = ["torch.ops.aten.conv2d.default", "torch.ops.aten.add.Tensor"]


class Residual(torch.nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.conv = torch.nn.Conv2d(4, 4, kernel_size=3, padding=1)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.conv(x) + x


def lower(pipeline: type, **settings: object) -> None:
    inputs = (torch.randn(1, 4, 8, 8),)
    folder = os.environ["INTERMEDIATES"]
    pipeline(Residual().eval(), inputs, OPERATORS, [], custom_path=folder, **settings).run()


# These two also run the graph on the TOSA reference model, and compare it with PyTorch.
def test_residual_FP() -> None:
    lower(TosaPipelineFP)


def test_residual_INT() -> None:
    lower(TosaPipelineINT)


@pytest.mark.parametrize("pipeline", [EthosU55PipelineINT, EthosU85PipelineINT], ids=["u55", "u85"])
def test_residual_ethos_u_INT(pipeline: type) -> None:
    lower(pipeline, run_on_fvp=False)
