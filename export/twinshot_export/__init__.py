"""From a torch model to a bundle of ONNX graphs. Nothing here is public API."""

from twinshot.extras import require

require("train", "torch", "onnx", "onnxscript", "skimage")
