"""Runs a model's ONNX file in Triton's Python back end, the only one that the server in nvidia-pytriton has."""

from pathlib import Path

import numpy as np
import onnxruntime
import triton_python_backend_utils as triton


class TritonPythonModel:
    def initialize(self, arguments):
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        options.add_session_config_entry("session.disable_quant_qdq", "1")  # a GPU's INT8 graph would overflow here
        path = Path(arguments["model_repository"], arguments["model_version"], "model.onnx")
        self.session = onnxruntime.InferenceSession(path, options)
        self.names = [output.name for output in self.session.get_outputs()]

    def execute(self, requests):
        return [self.answer(request) for request in requests]

    def answer(self, request):
        outputs = self.session.run(None, {tensor.name(): tensor.as_numpy() for tensor in request.inputs()})
        tensors = [triton.Tensor(name, np.array(array)) for name, array in zip(self.names, outputs, strict=True)]
        return triton.InferenceResponse(tensors)
