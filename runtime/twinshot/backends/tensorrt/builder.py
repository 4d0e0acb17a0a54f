"""ONNX to engine, with TensorRT 10.3 to 11.x or TensorRT-RTX. The module is passed in, so both share this code."""

import functools
import importlib.util
from dataclasses import dataclass
from typing import Any

from twinshot.backends.contract import BATCH, Graph
from twinshot.errors import BackendError
from twinshot.extras import load

RTX = "tensorrt_rtx"


@dataclass(frozen=True)
class BuildOptions:
    """Everything but the graph that shapes an engine. Precision is in the graph."""

    workspace_bytes: int = 2**30
    tuned_batch: int = 1
    tf32: bool = False


def load_tensorrt() -> Any:
    """Standard TensorRT, or TensorRT-RTX where only that is installed."""
    only_rtx = importlib.util.find_spec("tensorrt") is None and importlib.util.find_spec(RTX) is not None
    trt = load(RTX if only_rtx else "tensorrt", "gpu")
    version = tuple(int(part) for part in trt.__version__.split(".")[:2])
    if not is_rtx(trt) and not (10, 3) <= version < (12, 0):
        raise BackendError(f"TensorRT {trt.__version__} is installed, but 10.3 to 11.x is needed.")
    return trt


def is_rtx(trt: Any) -> bool:
    return bool(trt.__name__ == RTX)


def rtx_capabilities(trt: Any) -> list[str]:
    """The compute capabilities that a TensorRT-RTX engine serves: by default, 8.0 and up of those it knows."""
    known = sorted(int(name[2:]) for name in trt.ComputeCapability.__members__ if name[2:].isdigit())
    return [f"{number / 10:.1f}" for number in known if number >= 80]


@functools.cache
def logger(trt: Any) -> Any:
    """A logger that keeps errors, which TensorRT reports nowhere else. It allows one logger per process."""

    def log(self: Any, severity: Any, message: str) -> None:
        if int(severity) <= int(trt.ILogger.Severity.ERROR):
            self.errors.append(message)

    return type("Logger", (trt.ILogger,), {"log": log, "errors": []})()


def failure(trt: Any, action: str) -> BackendError:
    """An error with what TensorRT has logged since the last one."""
    errors = logger(trt).errors
    detail = " ".join(" ".join(errors[-3:]).split())[:400] or "it gave no reason"
    errors.clear()
    return BackendError(f"TensorRT could not {action}: {detail}.")


def build_engine(trt: Any, graph: Graph, options: BuildOptions) -> bytes:
    builder = trt.Builder(logger(trt))
    network = builder.create_network(1 << int(trt.NetworkDefinitionCreationFlag.STRONGLY_TYPED))
    parser = trt.OnnxParser(network, logger(trt))
    if not parser.parse_from_file(str(graph.path)):
        logger(trt).errors.extend(str(parser.get_error(index)) for index in range(parser.num_errors))
        raise failure(trt, f"parse {graph.path}")

    config = builder.create_builder_config()
    config.set_memory_pool_limit(trt.MemoryPoolType.WORKSPACE, options.workspace_bytes)
    if not options.tf32:
        config.clear_flag(trt.BuilderFlag.TF32)
    inputs = [network.get_input(index) for index in range(network.num_inputs)]
    if batched := [tensor for tensor in inputs if tuple(tensor.shape)[:1] == (BATCH,)]:
        profile = builder.create_optimization_profile()
        sizes = (1, min(options.tuned_batch, graph.max_batch), graph.max_batch)
        for tensor in batched:
            profile.set_shape(tensor.name, *((rows, *tuple(tensor.shape)[1:]) for rows in sizes))
        if not profile or config.add_optimization_profile(profile) < 0:
            raise failure(trt, f"take batches of 1 to {graph.max_batch} for {graph.path}")

    engine = builder.build_serialized_network(network, config)
    if engine is None:
        raise failure(trt, f"build {graph.path}")
    return bytes(engine)
