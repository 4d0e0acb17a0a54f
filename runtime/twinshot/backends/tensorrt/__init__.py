"""Native TensorRT, through cuda-bindings."""

from typing import Literal

from twinshot.backends.contract import Check, Graph, Session
from twinshot.backends.cuda import Cuda
from twinshot.backends.tensorrt.builder import is_rtx, load_tensorrt, rtx_capabilities
from twinshot.backends.tensorrt.engines import EngineCache
from twinshot.backends.tensorrt.session import EngineSession
from twinshot.errors import BackendError


class TensorRtBackend:
    name = "tensorrt"
    target: Literal["cpu", "gpu"] = "gpu"

    def __init__(self) -> None:
        self._cuda = Cuda()
        self._trt = load_tensorrt()
        self._engines = EngineCache(self._trt)
        if is_rtx(self._trt) and self._cuda.capability not in rtx_capabilities(self._trt):
            raise BackendError(f"only TensorRT-RTX is installed, and it does not serve the {self._cuda.gpu}.")
        self.device = f"{self._cuda.gpu}, {self._engines.builder}"

    def load(self, graph: Graph, check: Check) -> Session:
        """An engine that fails to load or answers wrongly leaves the cache, so the next attempt builds afresh."""
        engine = self._engines.engine(graph)
        session = None
        try:
            session = EngineSession(graph, engine, self._trt, self._cuda)
            check(session)
        except BackendError:
            self._engines.discard(graph)
            if session is not None:
                session.close()
            raise
        return session
