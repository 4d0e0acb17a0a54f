"""The few CUDA runtime calls that we need, each with its return code checked."""

import ctypes
from typing import Any

import numpy as np

from twinshot.arrays import Array
from twinshot.errors import BackendError, reason
from twinshot.extras import load


class Cuda:
    """The first visible GPU. Make this before any TensorRT object: those can crash where there is no device."""

    def __init__(self) -> None:
        self._api = load("cuda.bindings.runtime", "gpu")
        try:
            count = self.call("cudaGetDeviceCount")
        except BackendError as error:
            raise BackendError(f"no usable CUDA device: {error}") from error
        if count == 0:
            raise BackendError("no CUDA device is visible.")
        properties = self.call("cudaGetDeviceProperties", 0)
        name = properties.name.split(b"\0")[0].decode()
        self.capability = f"{properties.major}.{properties.minor}"
        self.gpu = f"{name} (compute capability {self.capability})"

    def call(self, function: str, *arguments: Any) -> Any:
        try:
            status, *results = getattr(self._api, function)(*arguments)
        except RuntimeError as error:  # the bindings raise this when a library is missing
            raise BackendError(f"{function} failed: {reason(error)}.") from error
        if int(status) != 0:
            raise BackendError(f"{function} failed with {status.name}.")
        return results[0] if results else None

    def new_stream(self) -> Any:
        return self.call("cudaStreamCreateWithFlags", self._api.cudaStreamNonBlocking)

    def upload(self, device: int, host: int, size: int, stream: Any) -> None:
        self.call("cudaMemcpyAsync", device, host, size, self._api.cudaMemcpyKind.cudaMemcpyHostToDevice, stream)

    def download(self, host: int, device: int, size: int, stream: Any) -> None:
        self.call("cudaMemcpyAsync", host, device, size, self._api.cudaMemcpyKind.cudaMemcpyDeviceToHost, stream)


def host_array(address: int, dtype: np.dtype, shape: tuple[int, ...]) -> Array:
    """An array over memory that it does not own."""
    size = int(np.prod(shape)) * dtype.itemsize
    return np.frombuffer(memoryview((ctypes.c_ubyte * size).from_address(address)), dtype).reshape(shape)
