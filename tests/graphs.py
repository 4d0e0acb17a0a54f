"""Tiny graphs whose answers are known."""

import numpy as np
import onnx

from twinshot.backends.contract import Graph
from twinshot.files import file_digest

HEADER = '<ir_version: 10, opset_import: ["" : 18]>'
AFFINE = "g (float[n, 3] x, float[3, 2] w) => (float[n, 2] y) { y = MatMul(x, w) }"
DECAY = """g (float[3] sum, float[3] x) => (float[3] "next.sum") {
    half = Constant <value = float {0.5}> ()
    kept = Mul(sum, half)
    "next.sum" = Add(kept, x) }"""
W = np.arange(6, dtype=np.float32).reshape(3, 2)


def rows(count, seed=0):
    return np.random.default_rng(seed).standard_normal((count, 3)).astype(np.float32)


def graph_of(text, folder, max_batch=4):
    path = folder / "graph.onnx"
    onnx.save(onnx.parser.parse_model(HEADER + text), path)
    return Graph(path, file_digest(path), max_batch)
