"""libtensile's tensor interface, as tensile.h declares it."""

import ctypes
import os
import struct
from collections.abc import Callable, Sequence
from ctypes import POINTER, byref, c_char_p, c_int, c_int32, c_int64, c_size_t, c_uint32, c_uint64, c_void_p
from functools import cache
from typing import Any, Literal, NamedTuple, get_args

Unary = Literal[
    "identity", "sqrt", "relu", "conj", "rcp", "sigmoid", "tanh", "exp", "log", "abs", "neg", "sin",
    "cos", "tan", "sinh", "cosh", "asin", "acos", "atan", "asinh", "acosh", "atanh", "ceil", "floor",
]  # fmt: skip
Binary = Literal["add", "mul", "max", "min"]

TYPES = {"float32": 0, "float64": 1, "complex64": 2, "complex128": 3, "float16": 4, "bfloat16": 7}
MAX_RANK = 32
_INVALID_ARGUMENT = 1
_PLAN_MEASURE = 1

# tensile_tensor_operands, which is packed anew for each call because a ctypes structure is slower to fill.
OPERANDS = struct.Struct("@N6PQ6d")


class Error(RuntimeError):
    """libtensile could not plan or run an operation."""


class ArgumentError(Error, ValueError):
    """An expression or an operand makes no sense. Nothing has been written."""


class _Tensor(ctypes.Structure):
    _fields_ = (
        ("struct_size", c_size_t),
        ("element_type", c_int),
        ("rank", c_uint32),
        ("modes", POINTER(c_int32)),
        ("extents", POINTER(c_uint64)),
        ("strides", POINTER(c_int64)),
        ("alignment", c_uint32),
        ("op", c_int),
        ("paddings", c_void_p),
        ("padding_count", c_size_t),
    )


class _Einsum(ctypes.Structure):
    _fields_ = (
        ("struct_size", c_size_t),
        ("input_modes", c_int32 * MAX_RANK * 3),
        ("output_modes", c_int32 * MAX_RANK),
        ("output_extents", c_uint64 * MAX_RANK),
        ("output_rank", c_uint32),
    )


def _check(status: int, _function: object, _arguments: object) -> int:
    if status:
        message = library().tensile_last_error().decode()
        raise (ArgumentError if status == _INVALID_ARGUMENT else Error)(message)
    return status


@cache
def library() -> ctypes.CDLL:
    """The file that TENSILE_LIBRARY names, or else the installed library."""
    name = os.environ.get("TENSILE_LIBRARY") or "libtensile.so.0"
    try:
        loaded = ctypes.CDLL(name)
    except OSError as cause:
        raise Error(f"{cause}; install libtensile, or set TENSILE_LIBRARY to its file") from cause
    pointer = c_void_p
    checked: dict[str, list[Any]] = {
        "device_open": [c_char_p, pointer],
        "device_alloc": [pointer, c_size_t, pointer],
        "device_free": [pointer, pointer],
        "device_write": [pointer, pointer, pointer, c_size_t],
        "device_read": [pointer, pointer, pointer, c_size_t],
        "einsum_parse": [c_char_p, *[pointer] * 4],
        "contraction_new": [pointer] * 6,
        "elementwise_new": [*[pointer] * 3, c_int, c_int, pointer, pointer],
        "reduction_new": [pointer, c_int, *[pointer] * 3],
        "tensor_plan_new": [pointer, pointer, c_uint32, c_uint64, pointer],
        "tensor_run": [pointer, c_char_p, pointer],
    }
    for suffix, parameters in checked.items():
        function = getattr(loaded, f"tensile_{suffix}")
        function.argtypes, function.errcheck = parameters, _check
    loaded.tensile_last_error.restype = c_char_p
    loaded.tensile_tensor_plan_workspace.restype = c_uint64
    return loaded


def created(function: Callable[..., object], *arguments: object) -> c_void_p:
    """Calls a function whose last parameter receives a handle."""
    handle = c_void_p()
    function(*arguments, byref(handle))
    return handle


@cache
def device(name: str) -> c_void_p:
    """A device, which stays open."""
    return created(library().tensile_device_open, name.encode())


def _number(name: str, known: object) -> int:
    names = get_args(known)
    if name not in names:
        raise ArgumentError(f"{name!r} is not one of the operators {', '.join(names)}")
    return names.index(name)


class Layout(NamedTuple):
    """A tensor without its address. Strides count elements."""

    type: int
    shape: Sequence[int]
    strides: Sequence[int]
    alignment: int


def _describe(layout: Layout, modes: Any = None, op: str = "identity") -> Any:
    rank = len(layout.shape)
    extents, strides = (c_uint64 * rank)(*layout.shape), (c_int64 * rank)(*layout.strides)
    size, number = ctypes.sizeof(_Tensor), _number(op, Unary)
    return byref(_Tensor(size, layout.type, rank, modes, extents, strides, layout.alignment, number))


class Formula(NamedTuple):
    """What to compute. `ops` joins or reduces, and `unary` has an operator for each input or for none."""

    kind: Literal["einsum", "elementwise", "reduce", "copy"]
    expression: str
    ops: tuple[Binary, Binary] = ("add", "add")
    unary: tuple[Unary, ...] = ()
    measure: bool = False


class Operation:
    """A formula on inputs of known layouts."""

    def __init__(self, formula: Formula, inputs: Sequence[Layout]) -> None:
        if len(inputs) > 3:
            raise ArgumentError(f"an operation takes one to three inputs, not {len(inputs)}")
        if len(formula.unary) not in (0, len(inputs)):
            raise ArgumentError(f"unary has {len(formula.unary)} operators for {len(inputs)} inputs")
        if "\0" in formula.expression:
            raise ArgumentError(f"{formula.expression!r} has a null character")
        self._formula, self._einsum, absent = formula, _Einsum(ctypes.sizeof(_Einsum)), [None] * (3 - len(inputs))
        library().tensile_einsum_parse(
            formula.expression.encode(), *map(_describe, inputs), *absent, byref(self._einsum)
        )
        self._inputs = [*map(_describe, inputs, self._einsum.input_modes, formula.unary or ["identity"] * 3), *absent]
        self.shape: tuple[int, ...] = tuple(self._einsum.output_extents[: self._einsum.output_rank])

    def plan(self, device_name: str, output: Layout) -> tuple[c_void_p, int]:
        """A plan, which is the caller's to free, and the bytes of its workspace."""
        if tuple(output.shape) != self.shape:
            raise ArgumentError(f"out has shape {tuple(output.shape)}, but the result has {self.shape}")
        c, formula, result = library(), self._formula, _describe(output, self._einsum.output_modes)
        ops = [_number(op, Binary) for op in formula.ops]
        if formula.kind in ("elementwise", "copy"):
            operation = created(c.tensile_elementwise_new, *self._inputs, *ops, result)
        elif self._inputs[1] is None:
            operation = created(c.tensile_reduction_new, self._inputs[0], ops[0], None, result)
        else:
            operation = created(c.tensile_contraction_new, *self._inputs, None, result)
        try:
            flags = _PLAN_MEASURE if formula.measure else 0
            plan = created(c.tensile_tensor_plan_new, device(device_name), operation, flags, 2**64 - 1)
        finally:
            c.tensile_operation_free(operation)
        return plan, c.tensile_tensor_plan_workspace(plan)
