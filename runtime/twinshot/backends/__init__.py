"""Choosing where graphs run."""

from twinshot.backends.contract import Backend
from twinshot.backends.ort import CpuBackend, CudaBackend
from twinshot.backends.triton import SCHEME, TritonBackend
from twinshot.errors import BackendError, InputError, MissingExtraError

BACKENDS = ("tensorrt", "cuda", "cpu")
"""In the order that `auto` tries them."""


def check_name(name: str) -> None:
    if name not in ("auto", *BACKENDS) and not str(name).startswith(SCHEME):
        raise InputError(f"There is no back end {name!r}. Choose auto, {', '.join(BACKENDS)} or {SCHEME}HOST:PORT.")


def open_backend(name: str = "auto", threads: int | None = None) -> Backend:
    """The named back end or an error; only `auto` moves on to the next."""
    check_name(name)
    if threads is not None and threads < 1:
        raise InputError(f"threads must be at least 1, not {threads}.")
    if name.startswith(SCHEME):
        return TritonBackend(name)
    for candidate in BACKENDS[:-1]:
        if name in ("auto", candidate):
            try:
                return _open_gpu(candidate)
            except (BackendError, MissingExtraError) as error:
                if name != "auto":
                    raise BackendError(f"The {name} back end cannot run: {error}") from error
    return CpuBackend(threads)


def _open_gpu(name: str) -> Backend:
    from twinshot.backends.tensorrt import TensorRtBackend

    return TensorRtBackend() if name == "tensorrt" else CudaBackend()
