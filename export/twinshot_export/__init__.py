"""From a torch model to a bundle of ONNX graphs, and from a bundle to a Triton repository. Not public API."""

from twinshot.extras import require


def require_exporter() -> None:
    """Call this before importing `bundle`. Writing a Triton repository needs none of these."""
    require("train", "torch", "onnx", "onnxscript", "skimage")
