"""FP16 and INT8 backbones, with their accuracy gate. Needs onnx but no torch; nothing here is public API."""

from twinshot.extras import require

require("calibrate", "onnx")
