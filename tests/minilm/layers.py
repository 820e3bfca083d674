"""Runs all-MiniLM-L6-v2 in ONNX Runtime, and saves what each of its layers puts out."""

import argparse
import json
import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime

# Each word is one token of the model's vocabulary.
TEXT = "[CLS] the kernel was fast , but one layer of the model gave the wrong answer . [SEP]"


def find_layers(graph: onnx.GraphProto) -> dict[str, onnx.NodeProto]:
    """Each linear layer and LayerNorm in running order, with its last node: that adds its bias."""
    layers = {}
    for node in graph.node:
        for name in node.input:
            if node.op_type == "Add" and name.endswith(".bias"):
                layers[name.removesuffix(".bias")] = node
    return layers


def damage(graph: onnx.GraphProto, layer: str) -> None:
    """Zeroes the last quarter of a linear layer's int8 weight, as a bad packing routine might."""
    wanted = layer.replace(".", "/").replace("layer/", "layer.")
    products = [node for node in graph.node if node.name == f"/{wanted}/MatMul_quant"]
    if not products:
        sys.exit(f"{layer} is no linear layer; try encoder.layer.3.intermediate.dense")
    stored = next(tensor for tensor in graph.initializer if tensor.name == products[0].input[1])
    weight = onnx.numpy_helper.to_array(stored).copy()
    weight[:, -weight.shape[1] // 4 :] = 0
    stored.CopyFrom(onnx.numpy_helper.from_array(weight, stored.name))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("tokenizer", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--damage", metavar="LAYER")
    args = parser.parse_args()

    model = onnx.load(args.model)
    if args.damage:
        damage(model.graph, args.damage)
    layers = find_layers(model.graph)
    outputs = [node.output[0] for node in layers.values()]
    del model.graph.output[:]
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in outputs)

    vocabulary = json.loads(args.tokenizer.read_bytes())["model"]["vocab"]
    ids = np.array([[vocabulary[word] for word in TEXT.split()]], dtype=np.int64)
    inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": 0 * ids}
    values = onnxruntime.InferenceSession(model.SerializeToString()).run(outputs, inputs)
    np.savez(args.out, **dict(zip(layers, values, strict=True)))
    print(f"saved {len(values)} layers of {ids.size} tokens")


if __name__ == "__main__":
    main()
