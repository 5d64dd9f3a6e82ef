"""What differs between PyTorch, CuPy and NumPy. None of them is imported until one of its arrays is seen."""

import importlib
import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Sequence
from contextlib import ExitStack
from functools import cache
from typing import Any

from ._library import ArgumentError, created, device, library

# Runs a plan, given the addresses of the inputs and the output, that of the workspace, and a stream.
Launch = Callable[[Sequence[int], int, int], None]


class Arrays(ABC):
    """One library's arrays."""

    def __init__(self, module: Any) -> None:
        self.module = module

    def resolved(self, array: Any) -> Any:
        """The array, or a copy if its memory does not hold its values."""
        return array

    @abstractmethod
    def address(self, array: Any) -> int: ...

    def signature(self, array: Any) -> Hashable:
        """All that a plan depends on."""
        return array.shape, array.strides, array.dtype, self.address(array) & 15, self.device_name(array)

    def strides(self, array: Any) -> Sequence[int]:
        """In elements."""
        if not array.dtype.isnative or any(stride % array.itemsize for stride in array.strides):
            raise ArgumentError("an array has swapped bytes, or strides that are not whole elements")
        return [stride // array.itemsize for stride in array.strides]

    def alignment(self, array: Any) -> int:
        address = self.address(array) | 16
        return address & -address

    @abstractmethod
    def device_name(self, array: Any) -> str: ...

    @abstractmethod
    def empty(self, shape: Sequence[int], like: Any) -> Any: ...

    @abstractmethod
    def run(self, launch: Launch, arrays: Sequence[Any], workspace_bytes: int) -> None:
        """Launches on the inputs and, last, the output."""


class Torch(Arrays):
    def resolved(self, array: Any) -> Any:
        return array.resolve_conj().resolve_neg() if array.is_conj() or array.is_neg() else array

    def address(self, array: Any) -> int:
        return int(array.data_ptr())

    def signature(self, array: Any) -> Hashable:
        return array.shape, array.stride(), array.dtype, array.data_ptr() & 15, array.get_device()

    def strides(self, array: Any) -> Sequence[int]:
        return list(array.stride())

    def device_name(self, array: Any) -> str:
        if not array.is_cuda:
            raise ArgumentError(f"a tensor is on {array.device}, not on a GPU")
        return f"{'hip' if self.module.version.hip else 'cuda'}:{array.get_device()}"

    def empty(self, shape: Sequence[int], like: Any) -> Any:
        return like.new_empty(shape)

    def run(self, launch: Launch, arrays: Sequence[Any], workspace_bytes: int) -> None:
        torch, out = self.module, arrays[-1]
        # The allocator keeps freed memory for the stream that it was made on, so the workspace may go at once.
        workspace = out.new_empty(workspace_bytes, dtype=torch.uint8) if workspace_bytes else None
        # This is torch.cuda.current_stream().cuda_stream, at a twentieth of the cost.
        stream = torch._C._cuda_getCurrentRawStream(out.get_device())
        launch([array.data_ptr() for array in arrays], 0 if workspace is None else workspace.data_ptr(), stream)


class CuPy(Arrays):
    def address(self, array: Any) -> int:
        return int(array.data.ptr)

    def device_name(self, array: Any) -> str:
        return f"{'hip' if self.module.cuda.runtime.is_hip else 'cuda'}:{array.data.device_id}"

    def empty(self, shape: Sequence[int], like: Any) -> Any:
        with like.device:
            return self.module.empty(shape, like.dtype)

    def run(self, launch: Launch, arrays: Sequence[Any], workspace_bytes: int) -> None:
        cuda = self.module.cuda
        with arrays[-1].device:
            workspace = cuda.alloc(workspace_bytes)
            launch([array.data.ptr for array in arrays], workspace.ptr, cuda.get_current_stream().ptr)


class NumPy(Arrays):
    """Host arrays are copied, with their strides, to the device that TENSILE_DEVICE names: by default the emulator."""

    def address(self, array: Any) -> int:
        return int(array.ctypes.data)

    def device_name(self, array: Any) -> str:
        return os.environ.get("TENSILE_DEVICE") or "emu:gfx942"

    def empty(self, shape: Sequence[int], like: Any) -> Any:
        return self.module.empty(shape, like.dtype)

    def _span(self, array: Any) -> tuple[int, int]:
        """The address of its first byte, and the bytes from there to its last."""
        reaches = [(extent - 1) * stride for extent, stride in zip(array.shape, array.strides, strict=True)]
        first = self.address(array) + sum(min(reach, 0) for reach in reaches)
        return first, sum(map(abs, reaches)) + array.itemsize if array.size else 0

    def run(self, launch: Launch, arrays: Sequence[Any], workspace_bytes: int) -> None:
        if not arrays[-1].flags.writeable:
            raise ArgumentError("out is read-only")
        c, handle = library(), device(self.device_name(arrays[-1]))
        with ExitStack() as stack:

            def allocate(size: int) -> int:
                memory = created(c.tensile_device_alloc, handle, size)
                stack.callback(c.tensile_device_free, handle, memory)
                return memory.value or 0

            addresses = []
            for array in arrays:
                first, size = self._span(array)
                copy = allocate(size + 16) + first % 16
                c.tensile_device_write(handle, copy, first, size)
                addresses.append(copy + self.address(array) - first)
            launch(addresses, allocate(workspace_bytes), 0)
            c.tensile_device_read(handle, first, copy, size)


_KNOWN: dict[tuple[str, str], Callable[[Any], Arrays]] = {
    ("torch", "Tensor"): Torch,
    ("cupy", "ndarray"): CuPy,
    ("numpy", "ndarray"): NumPy,
}


@cache
def _arrays(name: tuple[str, str]) -> Arrays:
    return _KNOWN[name](importlib.import_module(name[0]))


@cache
def arrays_of(kind: type) -> Arrays:
    """The library that a type of array belongs to."""
    for base in kind.__mro__:
        if (name := (base.__module__, base.__name__)) in _KNOWN:
            return _arrays(name)
    raise TypeError(f"{kind.__name__} is not an array of PyTorch, CuPy or NumPy")
