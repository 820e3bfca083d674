"""Builds the TOSA graph that backend_abi.h gives for a problem."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import tosa_serializer as ts
from problem import Array, Problem, Shape

DTYPES = {"int8": ts.DType.INT8, "int32": ts.DType.INT32, "float32": ts.DType.FP32}


@dataclass(frozen=True)
class Tensor:
    name: str
    shape: Shape
    dtype: str


class Graph:
    def __init__(self, version: str) -> None:
        major, minor = map(int, version.split("."))
        self.serializer = ts.TosaSerializer(
            "", targetMajor=major, targetMinor=minor, targetPatch=0, targetDraft=False
        )
        self.block = self.serializer.currRegion.currBasicBlock
        self.inputs: list[str] = []

    def input(self, name: str, values: Array) -> Tensor:
        dtype = values.dtype.name
        self.serializer.addInputTensor(self.block.addTensor(name, values.shape, DTYPES[dtype]))
        self.inputs.append(name)
        return Tensor(name, values.shape, dtype)

    def constant(self, values: Any, dtype: str) -> Tensor:
        array = np.asarray(values, dtype)
        added = self.serializer.addConst(array.shape, DTYPES[dtype], array)
        return Tensor(added.name, array.shape, dtype)

    def operator(
        self, op: str, inputs: list[Tensor], shape: Shape, dtype: str, *attributes: Any
    ) -> Tensor:
        name = f"{op.lower()}_{len(self.block.operators)}"
        self.block.addTensor(name, shape, DTYPES[dtype])
        attribute = ts.TosaSerializerAttribute()
        attribute.setAttribute(getattr(ts.Op, op), *attributes)
        self.serializer.addOperator(getattr(ts.Op, op), [t.name for t in inputs], [name], attribute)
        return Tensor(name, shape, dtype)

    def reshape(self, x: Tensor, shape: Shape) -> Tensor:
        added = self.serializer.addConst([len(shape)], ts.DType.SHAPE, np.array(shape, np.int64))
        return self.operator("RESHAPE", [x, Tensor(added.name, shape, "shape")], shape, x.dtype)

    def rescale(self, x: Tensor, multiplier: int, shift: int, dtype: str) -> Tensor:
        factor = [self.constant([multiplier], "int32"), self.constant([shift], "int8")]
        zero_points = [self.constant([0], x.dtype), self.constant([0], dtype)]
        # scale32 and single rounding; per tensor; signed in and out
        mode = (True, ts.RoundingMode.SINGLE_ROUND, False, False, False)
        return self.operator("RESCALE", [x, *factor, *zero_points], x.shape, dtype, *mode)

    def widen(self, x: Tensor) -> Tensor:
        return self.rescale(x, 1 << 30, 30, "int32") if x.dtype == "int8" else x


def accumulate(graph: Graph, problem: Problem, inputs: list[Array]) -> Tensor:
    a = graph.input("a", inputs[0])
    wide = "int32" if a.dtype == "int8" else a.dtype
    shape = problem.sums(inputs).shape
    if problem.op == "add":
        terms = [graph.widen(a), graph.widen(graph.input("b", inputs[1]))]
        return graph.operator("ADD", terms, shape, wide)
    if problem.op == "mean":
        n, _, w, c = a.shape
        columns = graph.operator("REDUCE_SUM", [graph.widen(a)], (n, 1, w, c), wide, 1)
        return graph.operator("REDUCE_SUM", [columns], shape, wide, 2)
    zero_points = [graph.constant([0], a.dtype) for _ in range(2)]
    if problem.op == "matmul":
        # TOSA's matrices come in batches.
        batches = [graph.reshape(x, (1, *x.shape)) for x in (a, graph.input("b", inputs[1]))]
        return graph.operator("MATMUL", batches + zero_points, (1, *shape), wide)
    # A constant filter, because Vela encodes weights at compile time.
    weights, bias = graph.constant(inputs[1], a.dtype), graph.constant([0] * shape[3], wide)
    window = ([problem.pad] * 4, [problem.stride] * 2, [1, 1], False, DTYPES[wide])
    return graph.operator("CONV2D", [a, weights, bias, *zero_points], shape, wide, *window)


def build(problem: Problem, inputs: list[Array], version: str) -> tuple[Graph, Tensor]:
    """The graph and its output."""
    graph = Graph(version)
    sums = accumulate(graph, problem, inputs)
    if problem.dtype == "i8":
        out = graph.rescale(sums, *problem.multiplier_and_shift, "int8")
    else:
        scale = graph.constant(np.full([1] * len(sums.shape), problem.total_scale), "float32")
        out = graph.operator(
            "MUL", [sums, scale, graph.constant([0], "int8")], sums.shape, "float32"
        )
    if problem.op == "matmul":
        out = graph.reshape(out, out.shape[1:])
    graph.block.addOutput(out.name)
    return graph, out
