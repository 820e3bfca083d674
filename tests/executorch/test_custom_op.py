"""backends/executorch_ops, in PyTorch and in an exported program."""

import pytest
import torch
from executorch.exir import to_edge
from executorch.runtime import Runtime

# A quarter of each: both ends saturate, and ties round up.
SUMS = torch.tensor([-1000, -6, -3, -2, 0, 2, 5, 6, 1000], dtype=torch.int32)
QUARTERS = [-128, -1, -1, 0, 0, 1, 1, 2, 127]


class Quarter(torch.nn.Module):
    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return torch.ops.sample.rescale(x, 1 << 30, 32)


def test_runs_in_torch() -> None:
    assert Quarter()(SUMS).tolist() == QUARTERS
    out = torch.empty(0, dtype=torch.int8)
    torch.ops.sample.rescale.out(SUMS, 1 << 30, 32, out=out)
    assert out.tolist() == QUARTERS


def test_refuses_a_bad_shift() -> None:
    with pytest.raises(RuntimeError, match="out of range"):
        torch.ops.sample.rescale(SUMS, 1, 64)


def test_runs_in_an_exported_program() -> None:
    exported = torch.export.export(Quarter(), (torch.zeros_like(SUMS),))
    program = to_edge(exported).to_executorch()
    operators = program.executorch_program.execution_plan[0].operators
    assert [(op.name, op.overload) for op in operators] == [("sample::rescale", "out")]
    loaded = Runtime.get().load_program(program.buffer)
    (result,) = loaded.load_method("forward").execute([SUMS])
    assert result.tolist() == QUARTERS
