"""Built engines, kept in the user's cache folder."""

import hashlib
import logging
import platform
from pathlib import Path
from typing import Any

from twinshot.backends.contract import Graph
from twinshot.backends.cuda import Cuda
from twinshot.backends.tensorrt.builder import BuildOptions, build_engine, is_rtx, rtx_capabilities
from twinshot.errors import BackendError, reason
from twinshot.files import cache_folder, digest, write_atomically

log = logging.getLogger("twinshot")
_HASH_BYTES = 32


class EngineCache:
    """An engine is valid for one graph, set of options, TensorRT version, platform and GPU, so those are its key.

    Each file ends with the SHA-256 of the engine before it: a damaged engine can crash the process that loads it.
    """

    def __init__(self, trt: Any, options: BuildOptions | None = None) -> None:
        self._trt, self._options = trt, options or BuildOptions()
        if is_rtx(trt):
            self.serves = f"RTX cards of compute capability {', '.join(rtx_capabilities(trt))} (not Jetson or H100)"
        else:
            self.serves = Cuda().gpu
        self.builder = f"{'TensorRT-RTX' if is_rtx(trt) else 'TensorRT'} {trt.__version__}"

    def path(self, graph: Graph) -> Path:
        settings = f"{self._options} {graph.max_batch} {platform.system()} {platform.machine()}"
        key = digest(graph.sha256, settings, self.builder, self.serves)
        return cache_folder("engines") / f"{graph.path.stem}-{key[:32]}.engine"

    def engine(self, graph: Graph) -> bytes:
        """The cached engine, built first if need be. Processes that want the same one wait for a single build."""
        from filelock import FileLock

        try:
            path = self.path(graph)
            if cached := _read(path):
                return cached
            with FileLock(path.with_suffix(".lock")):
                if cached := _read(path):
                    return cached
                log.info("Building a TensorRT engine for %s; this happens once.", graph.path.name)
                engine = build_engine(self._trt, graph, self._options)
                write_atomically(path, engine + hashlib.sha256(engine).digest())
                return engine
        except OSError as error:
            raise BackendError(
                f"Cannot use the engine cache ({error.filename}: {reason(error)}). Set TWINSHOT_CACHE to a folder."
            ) from error

    def discard(self, graph: Graph) -> None:
        self.path(graph).unlink(missing_ok=True)


def _read(path: Path) -> bytes | None:
    try:
        data = path.read_bytes()
    except FileNotFoundError:
        return None
    engine = data[:-_HASH_BYTES]
    return engine if hashlib.sha256(engine).digest() == data[-_HASH_BYTES:] else None
