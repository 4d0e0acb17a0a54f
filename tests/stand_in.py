"""Stand-ins for the CUDA runtime and TensorRT. They prove our logic, never an engine.

Device memory is apart from the host's and starts as NaN. Copies and launches wait in their stream until it is
synchronised, so reading too early, or reusing a pinned buffer too soon, gives wrong answers as it would on a GPU.
"""

import ctypes
import enum
import json
import sys
import types
from collections import Counter
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import onnxruntime

Status = enum.IntEnum("Status", {"cudaSuccess": 0, "cudaErrorUnknown": 999})
Copy = enum.Enum("Copy", "cudaMemcpyHostToDevice cudaMemcpyDeviceToHost")
DTYPES = {"tensor(float)": np.float32, "tensor(uint8)": np.uint8}


class Gpu:
    """`failing` names a call that reports failure after `patience` successes. `corrupt` spoils every output."""

    def __init__(self):
        self.name, self.failing, self.patience, self.corrupt = b"Stand-in GPU", None, 0, False
        self.device, self.pinned, self.streams = {}, {}, {}
        self.calls, self.batches = Counter(), []

    def fails(self, call):
        self.calls[call] += 1
        if call != self.failing:
            return False
        self.patience -= 1
        return self.patience < 0

    def holds_nothing(self):
        return not (self.device or self.pinned or self.streams)

    def cudaGetDeviceCount(self):
        return 1

    def cudaGetDeviceProperties(self, index):
        return SimpleNamespace(name=self.name + b"\0\0", major=8, minor=7)

    def cudaStreamCreateWithFlags(self, flags):
        handle = self.calls["cudaStreamCreateWithFlags"]
        self.streams[handle] = []
        return handle

    def cudaStreamDestroy(self, stream):
        del self.streams[stream]

    def cudaStreamSynchronize(self, stream):
        while self.streams[stream]:
            self.streams[stream].pop(0)()

    def cudaMalloc(self, size):
        address = self.calls["cudaMalloc"] << 40
        self.device[address] = np.full(size, 255, np.uint8)
        return address

    def cudaFree(self, address):
        del self.device[address]

    def cudaMallocHost(self, size):
        memory = np.full(size, 255, np.uint8)
        self.pinned[memory.ctypes.data] = memory
        return memory.ctypes.data

    def cudaFreeHost(self, address):
        del self.pinned[address]

    def cudaMemcpyAsync(self, target, source, size, kind, stream):
        upload = kind is Copy.cudaMemcpyHostToDevice
        to, of = (self.device[target], self.pinned[source]) if upload else (self.pinned[target], self.device[source])
        assert size <= min(len(to), len(of))
        self.calls["uploaded bytes"] += size * upload
        self.streams[stream].append(lambda: ctypes.memmove(to.ctypes.data, of.ctypes.data, size))


def _module(name, **members):
    module = types.ModuleType(name)
    module.__spec__ = ModuleSpec(name, None)
    vars(module).update(members)
    return module


def cuda_module(gpu):
    def call(name):
        def function(*arguments):
            if gpu.fails(name):
                return Status.cudaErrorUnknown, None
            result = getattr(gpu, name)(*arguments)
            return (Status.cudaSuccess,) if result is None else (Status.cudaSuccess, result)

        return function

    calls = {name: call(name) for name in dir(Gpu) if name.startswith("cuda")}
    return _module("cuda.bindings.runtime", cudaMemcpyKind=Copy, cudaStreamNonBlocking=1, **calls)


def _session(path):
    return onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])


def _shape(node):
    return tuple(size if isinstance(size, int) else -1 for size in node.shape)


class IExecutionContext:
    def __init__(self, engine):
        self._engine, self._gpu, self._addresses = engine, engine._gpu, {}
        self._shapes = {node.name: _shape(node) for node in engine._session.get_inputs()}

    def set_tensor_address(self, name, address):
        self._addresses[name] = address
        return not self._gpu.fails("set_tensor_address")

    def set_input_shape(self, name, shape):
        low, _, high = self._engine._profile[name]
        self._shapes[name] = shape
        return not self._gpu.fails("set_input_shape") and low[0] <= shape[0] <= high[0]

    def execute_async_v3(self, stream):
        gpu, engine, shapes, addresses = self._gpu, self._engine, dict(self._shapes), dict(self._addresses)
        unset = any(-1 in shape for shape in shapes.values()) or len(set(addresses.values())) < engine.num_io_tensors
        if gpu.fails("execute_async_v3") or unset:
            return False

        def memory(name, shape):
            return gpu.device[addresses[name]].view(engine.get_tensor_dtype(name))[: np.prod(shape)].reshape(shape)

        def launch():
            outputs = engine._session.run(None, {name: memory(name, shape) for name, shape in shapes.items()})
            gpu.batches.append(len(outputs[0]))
            for node, output in zip(engine._session.get_outputs(), outputs, strict=True):
                memory(node.name, output.shape)[...] = output[..., ::-1] if gpu.corrupt else output

        gpu.streams[stream].append(launch)
        return True


class ICudaEngine:
    def __init__(self, gpu, plan):
        self._gpu, self._session, self._profile = gpu, _session(plan["path"]), plan["profile"]
        self._nodes = {node.name: node for node in (*self._session.get_outputs(), *self._session.get_inputs())}
        self.num_io_tensors = len(self._nodes)

    def get_tensor_name(self, index):
        return list(self._nodes)[index]

    def get_tensor_mode(self, name):
        return "INPUT" if name in [node.name for node in self._session.get_inputs()] else "OUTPUT"

    def get_tensor_dtype(self, name):
        return DTYPES[self._nodes[name].type]

    def get_tensor_shape(self, name):
        return _shape(self._nodes[name])

    def create_execution_context(self):
        return None if self._gpu.fails("create_execution_context") else IExecutionContext(self)


def tensorrt_module(gpu, version):
    """An engine is the path of its ONNX file and its profile."""

    def builder(logger):
        profile = {}

        def build(network, config):
            if gpu.fails("build_serialized_network"):
                return logger.log(1, "out of tactics")
            return json.dumps({"path": network.path, "profile": profile}).encode()

        config = SimpleNamespace(
            set_memory_pool_limit=lambda *_: None, clear_flag=lambda _: None, add_optimization_profile=lambda _: 0
        )
        return SimpleNamespace(
            create_network=lambda flags: SimpleNamespace(),
            create_builder_config=lambda: config,
            create_optimization_profile=lambda: SimpleNamespace(set_shape=lambda n, *s: profile.update({n: s})),
            build_serialized_network=build,
        )

    def parser(network, logger):
        def parse(path):
            inputs = [SimpleNamespace(name=node.name, shape=_shape(node)) for node in _session(path).get_inputs()]
            vars(network).update(path=str(Path(path).resolve()), num_inputs=len(inputs), get_input=inputs.__getitem__)
            return True

        return SimpleNamespace(parse_from_file=parse)

    def load(plan):
        return None if gpu.fails("deserialize_cuda_engine") else ICudaEngine(gpu, json.loads(plan))

    return _module(
        "tensorrt",
        __version__=version,
        ILogger=type("ILogger", (), {"Severity": SimpleNamespace(ERROR=1)}),
        Builder=builder,
        OnnxParser=parser,
        Runtime=lambda logger: SimpleNamespace(deserialize_cuda_engine=load),
        NetworkDefinitionCreationFlag=SimpleNamespace(STRONGLY_TYPED=1),
        MemoryPoolType=SimpleNamespace(WORKSPACE=0),
        BuilderFlag=SimpleNamespace(TF32=0),
        TensorIOMode=SimpleNamespace(INPUT="INPUT"),
        nptype=lambda dtype: dtype,
    )


def install(monkeypatch, cache, version="10.3.0"):
    gpu = Gpu()
    monkeypatch.setenv("TWINSHOT_CACHE", str(cache))
    monkeypatch.setitem(sys.modules, "cuda.bindings.runtime", cuda_module(gpu))
    monkeypatch.setitem(sys.modules, "tensorrt", tensorrt_module(gpu, version))
    return gpu


def install_cuda_provider(monkeypatch, *, starts=True):
    """An ONNX Runtime that lists the CUDA provider and, as the real one may, quietly runs on the CPU."""

    class Session(onnxruntime.InferenceSession):
        def __init__(self, path, options=None, providers=None, **settings):
            self._asked = providers[0][0] if isinstance(providers[0], tuple) and starts else "CPUExecutionProvider"
            super().__init__(path, options, providers=["CPUExecutionProvider"], **settings)

        def get_providers(self):
            return [self._asked]

    monkeypatch.setattr(onnxruntime, "InferenceSession", Session)
    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: ["CUDAExecutionProvider"])
