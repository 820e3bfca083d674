"""Writes a TOSA test case into a folder: graph.tosa, the inputs and desc.json."""

import argparse
import json
from pathlib import Path

import numpy as np
from graph import build
from problem import Problem, Shape


def parse_shapes(text: str) -> list[Shape]:
    return [tuple(map(int, shape.split("x"))) for shape in text.split(",")]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("op", choices=["add", "matmul", "mean", "conv2d"])
    parser.add_argument("dtype", choices=["i8", "f32"])
    parser.add_argument("shapes", type=parse_shapes, help="of the inputs, such as 2x3,3x4")
    parser.add_argument("folder", type=Path)
    parser.add_argument("--scale", type=float, default=1)
    parser.add_argument("--stride", type=int, default=1)
    parser.add_argument("--pad", type=int, default=0)
    parser.add_argument("--magnitude", type=int, default=128, help="bounds the int8 inputs")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--tosa-version", default="1.0")
    args = parser.parse_args()

    problem = Problem(args.op, args.dtype, args.shapes, args.scale, args.stride, args.pad)
    inputs = problem.draw(args.seed, args.magnitude)
    graph, out = build(problem, inputs, args.tosa_version)
    (args.folder / "graph.tosa").write_bytes(graph.serializer.serialize())
    for name, values in zip("ab", inputs, strict=False):
        np.save(args.folder / f"{name}.npy", values)
    # Relative names, so that the folder can be moved.
    description = {
        "tosa_file": "graph.tosa",
        "ifm_name": graph.inputs,
        "ifm_file": [f"{name}.npy" for name in graph.inputs],
        "ofm_name": [out.name],
        "ofm_file": ["expected.npy"],
    }
    (args.folder / "desc.json").write_text(json.dumps(description, indent=2) + "\n")


if __name__ == "__main__":
    main()
