"""Evening out the channels that a LayerNorm feeds to linear layers (after SmoothQuant, Xiao et al. 2023).

A transformer has a few channels far larger than the rest, and one scale for the whole tensor would leave the others
a handful of levels. Shifting and scaling each channel in the norm, and undoing it in the layers' weights and biases,
leaves the function as it was.
"""

from collections.abc import Sequence

import numpy as np
import onnx
from onnx import NodeProto

from twinshot.arrays import Array, Pixels, Progress
from twinshot_calibration.editing import Editor, attribute
from twinshot_calibration.observing import observe


def bias_of(editor: Editor, layer: NodeProto) -> tuple[NodeProto, int] | None:
    """The Add that follows a MatMul, and which of its inputs is the bias."""
    add = editor.only_consumer(layer, "Add")
    for slot, name in enumerate(add.input if add else ()):
        if add and editor.is_constant(name) and editor.array(name).ndim == 1:
            return add, slot
    return None


def _readers(editor: Editor, name: str) -> list[NodeProto] | None:
    """The linear layers that read a tensor, perhaps through a slice of its tokens. None if anything else does."""
    layers = []
    for node in editor.consumers[name]:
        if node.op_type == "MatMul" and editor.is_layer(node) and bias_of(editor, node):
            layers.append(node)
        elif _slices_tokens(editor, node) and (further := _readers(editor, node.output[0])):
            layers += further
        elif node.op_type != "Shape":
            return None
    return layers


def _slices_tokens(editor: Editor, node: NodeProto) -> bool:
    axes = node.input[3] if node.op_type == "Slice" and len(node.input) > 3 else ""
    return editor.is_constant(axes) and editor.array(axes).tolist() == [1]


def equalise(model: onnx.ModelProto, views: Sequence[Pixels], progress: Progress) -> onnx.ModelProto:
    editor = Editor(model)
    norms = {
        node.output[0]: (node, layers)
        for node in editor.nodes
        if node.op_type == "LayerNormalization" and attribute(node, "axis", -1) == -1 and len(node.input) == 3
        if all(map(editor.is_constant, node.input[1:])) and (layers := _readers(editor, node.output[0]))
    }
    extremes: dict[str, list[Array]] = {name: [] for name in norms}
    for name, value in observe(model, list(norms), views, "Measuring channels", progress):
        tokens = value.reshape(-1, value.shape[-1])
        extremes[name] += [tokens.min(axis=0), tokens.max(axis=0)]

    rewired: dict[tuple[str, int], str] = {}

    def rewire(node: NodeProto, slot: int, value: Array) -> None:
        rewired[node.output[0], slot] = editor.constant(value.astype(np.float32))

    for name, (norm, layers) in norms.items():
        low, high = np.min(extremes[name], axis=0), np.max(extremes[name], axis=0)
        weights = [editor.array(layer.input[1]) for layer in layers]
        pull = np.abs(np.hstack([weight / (np.abs(weight).max(axis=0) + 1e-12) for weight in weights])).max(axis=1)
        shift, scale = (low + high) / 2, np.sqrt(np.maximum(high - low, 1e-5) / np.maximum(pull, 1e-5))
        rewire(norm, 1, editor.array(norm.input[1]) / scale)
        rewire(norm, 2, (editor.array(norm.input[2]) - shift) / scale)
        for layer, weight in zip(layers, weights, strict=True):
            rewire(layer, 1, weight * scale[:, None])
            if found := bias_of(editor, layer):
                rewire(*found, editor.array(found[0].input[found[1]]) + shift @ weight)
    for node in editor.nodes:
        editor.keep(node, [rewired.get((node.output[0], slot), name) for slot, name in enumerate(node.input)])
    return editor.finish()
