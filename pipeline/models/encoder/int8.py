"""Turn an ONNX graph's linear layers into int8 products, with a scale for each token.

ONNX Runtime's own dynamic quantisation has one scale for a whole batch, which would let later
turns and other dialogues change a label. Its kernel for blocks is slower than float32 on AVX2.
"""

from typing import Any

import numpy as np
from onnx import TensorProto, helper, numpy_helper
from onnxruntime import InferenceSession

# Weights take seven bits. On a CPU without VNNI, a pair of full products overflows 16 bits.
LARGEST_WEIGHT, LARGEST_INPUT = 63, 127
CONSTANTS: dict[str, Any] = {
    "int8.axis": np.array([-1]),
    "int8.least": np.array(1e-12, np.float32),
    "int8.step": np.array(1 / LARGEST_INPUT, np.float32),
    "int8.zero": np.array(128, np.uint8),
}


def _rounded(x: str) -> list[Any]:
    """Nodes that give each token's largest magnitude, and its values in bytes."""
    return [
        helper.make_node("Mul", [x, f"{x}.smoothing"], [f"{x}.smooth"]),
        helper.make_node("Abs", [f"{x}.smooth"], [f"{x}.abs"]),
        helper.make_node("ReduceMax", [f"{x}.abs", "int8.axis"], [f"{x}.max"]),
        helper.make_node("Max", [f"{x}.max", "int8.least"], [f"{x}.scale"]),
        helper.make_node("Div", [f"{x}.smooth", f"{x}.scale"], [f"{x}.unit"]),
        helper.make_node("QuantizeLinear", [f"{x}.unit", "int8.step", "int8.zero"], [f"{x}.bytes"]),
    ]


def _product(x: str, w: str, y: str) -> list[Any]:
    return [
        helper.make_node("MatMulInteger", [f"{x}.bytes", f"{w}.bytes", "int8.zero"], [f"{y}.sums"]),
        helper.make_node("Cast", [f"{y}.sums"], [f"{y}.float"], to=TensorProto.FLOAT),
        helper.make_node("Mul", [f"{y}.float", f"{w}.scale"], [f"{y}.unit_input"]),
        helper.make_node("Mul", [f"{y}.unit_input", f"{x}.scale"], [y]),
    ]


def _smoothing(model: Any, names: list[str], sample: dict[str, Any]) -> dict[str, Any]:
    """A few channels are far larger than the rest, and would leave them no precision.

    As in SmoothQuant (Xiao et al., 2023), the root of each channel's size moves to the weights.
    """
    model.graph.output.extend(map(helper.make_empty_tensor_value_info, names))
    session = InferenceSession(model.SerializeToString(), providers=["CPUExecutionProvider"])
    del model.graph.output[-len(names) :]
    sizes = (np.abs(x).reshape(-1, x.shape[-1]).max(0) for x in session.run(names, sample))
    return {n: size.clip(np.median(size)) ** -0.5 for n, size in zip(names, sizes, strict=True)}


def quantize(model: Any, sample: dict[str, Any]) -> None:
    """In place. `sample` is an input of the model. Weights have a scale for each output."""
    graph = model.graph
    matrices = {tensor.name: tensor for tensor in graph.initializer if len(tensor.dims) == 2}

    def is_linear(node: Any) -> bool:
        return bool(node.op_type == "MatMul" and node.input[1] in matrices)

    smoothing = _smoothing(model, sorted({n.input[0] for n in graph.node if is_linear(n)}), sample)
    added = CONSTANTS | {f"{x}.smoothing": factors for x, factors in smoothing.items()}
    nodes, rounded = [], set()
    for node in graph.node:
        if not is_linear(node):
            nodes.append(node)
            continue
        x, w = node.input
        weights = numpy_helper.to_array(matrices[w]) / smoothing[x][:, None]
        step = np.abs(weights).max(0).clip(1e-12) / LARGEST_WEIGHT
        added[f"{w}.bytes"] = np.round(weights / step).astype(np.int8)
        added[f"{w}.scale"] = step / LARGEST_INPUT
        nodes += _rounded(x) * (x not in rounded) + _product(x, w, node.output[0])
        rounded.add(x)
    del graph.node[:]
    graph.node.extend(nodes)
    used = {name for node in nodes for name in node.input}
    for name in matrices.keys() - used:
        graph.initializer.remove(matrices[name])
    graph.initializer.extend(numpy_helper.from_array(array, name) for name, array in added.items())
