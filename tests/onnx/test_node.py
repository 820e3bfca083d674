import os

import onnxruntime.backend
from onnx.backend.test import BackendTest
from onnx_nodes import Reference

BACKENDS = {"onnxruntime": onnxruntime.backend, "onnx-reference": Reference}

suite = BackendTest(BACKENDS[os.environ["XTASK_TARGET"]], __name__)
Node = suite.test_cases["OnnxBackendNodeModelTest"]

# Each test has a twin for CUDA, which neither target has.
for name in [name for name in vars(Node) if name.endswith("_cuda")]:
    delattr(Node, name)
