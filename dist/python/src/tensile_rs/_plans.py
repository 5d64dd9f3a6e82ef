"""Finds or makes the plan for a call, and runs it."""

from collections.abc import Hashable, Sequence
from typing import Any

from ._arrays import Arrays, arrays_of
from ._library import OPERANDS, TYPES, ArgumentError, Formula, Layout, Operation, library

# A copy keeps every bit, so any type can pass for one of its size.
_BY_SIZE = {2: TYPES["float16"], 4: TYPES["float32"], 8: TYPES["float64"], 16: TYPES["complex128"]}
_ONES = (1.0, 0.0) * 3


def _layout(arrays: Arrays, array: Any, formula: Formula) -> Layout:
    name = str(array.dtype).removeprefix("torch.")
    copied = formula.kind == "copy" and name != "object"
    number = TYPES.get(name, _BY_SIZE.get(array.itemsize) if copied else None)
    if number is None:
        raise TypeError(f"{name} is not one of {', '.join(TYPES)}")
    return Layout(number, array.shape, arrays.strides(array), arrays.alignment(array))


class _Plan:
    def __init__(self, formula: Formula, arrays: Arrays, inputs: Sequence[Any], out: Any) -> None:
        operation = Operation(formula, [_layout(arrays, array, formula) for array in inputs])
        self.shape = operation.shape
        if out is None:
            out = arrays.empty(self.shape, inputs[0])
        if formula.kind == "copy" and out.dtype != inputs[0].dtype:
            raise TypeError(f"out is {out.dtype}, but the input is {inputs[0].dtype}")
        devices = sorted({arrays.device_name(array) for array in (*inputs, out)})
        if len(devices) > 1:
            raise ArgumentError(f"the operands are on {' and '.join(devices)}")
        self.handle, self.workspace_bytes = operation.plan(devices[0], _layout(arrays, out, formula))
        self.absent = (0,) * (4 - len(inputs))
        self.run = library().tensile_tensor_run


_plans: dict[Hashable, _Plan] = {}


def compute(formula: Formula, inputs: Sequence[Any], out: Any, scalars: Sequence[float] = _ONES) -> Any:
    """`scalars` are the real and imaginary parts of alpha, beta and gamma."""
    if not inputs:
        raise ArgumentError("there are no operands")
    arrays = arrays_of(inputs[0].__class__)
    for array in inputs[1:] if out is None else (*inputs[1:], out):
        if arrays_of(array.__class__) is not arrays:
            raise TypeError("the operands are arrays of different libraries")
    if out is not None and arrays.resolved(out) is not out:
        raise ArgumentError("out is a conjugated or negated view")
    inputs = list(map(arrays.resolved, inputs))
    key = (formula, arrays, None if out is None else arrays.signature(out), *map(arrays.signature, inputs))
    plan = _plans.get(key) or _plans.setdefault(key, _Plan(formula, arrays, inputs, out))
    if out is None:
        out = arrays.empty(plan.shape, inputs[0])

    def launch(addresses: Sequence[int], workspace: int, stream: int) -> None:
        tensors = (*addresses[:-1], *plan.absent, addresses[-1])
        plan.run(plan.handle, OPERANDS.pack(OPERANDS.size, *tensors, workspace, plan.workspace_bytes, *scalars), stream)

    arrays.run(launch, [*inputs, out], plan.workspace_bytes)
    return out


def clear_plans() -> None:
    """Frees the plans that calls have made. No other thread may be in a call, and no captured graph may be replayed."""
    while _plans:
        library().tensile_tensor_plan_free(_plans.popitem()[1].handle)
