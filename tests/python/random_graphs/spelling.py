"""How each opset spells a node, so that a recipe can be written once."""

import functools

import numpy as np
import onnx

REDUCTIONS = [f"Reduce{kind}" for kind in ("Sum", "Mean", "Max", "Min", "Prod", "L1", "L2", "SumSquare", "LogSumExp")]

# Attributes that became inputs: since which opset, and in which order.
MOVED = dict.fromkeys(REDUCTIONS, (18, ["axes"])) | {
    "ReduceSum": (13, ["axes"]),
    "Squeeze": (13, ["axes"]),
    "Unsqueeze": (13, ["axes"]),
    "Split": (13, ["split"]),
    "Slice": (10, ["starts", "ends", "axes", "steps"]),
    "Pad": (11, ["pads", "value"]),
    "Clip": (11, ["min", "max"]),
    "Dropout": (12, ["ratio"]),
    "TopK": (10, ["k"]),
    "Upsample": (9, ["scales"]),
}


class UnfitError(Exception):
    """The recipe does not suit this opset or these values. The builder takes it back, and draws another."""


@functools.cache
def schema_of(op, opset):
    if not onnx.defs.has(op, opset) or onnx.defs.get_schema(op, opset).deprecated:
        raise UnfitError
    return onnx.defs.get_schema(op, opset)


def as_array(attribute):
    array = np.asarray(attribute)
    return array.astype(np.float32 if array.dtype.kind == "f" else np.int64)


def spell(op, opset, operands, attributes):
    """Moves attributes among the operands, and leaves out those that are None or that the opset does not have yet."""
    schema = schema_of(op, opset)
    since, moved = MOVED.get(op, (0, []))
    given = {name: value for name, value in attributes.items() if value is not None}
    operands = list(operands)
    if opset >= since:
        operands += [as_array(given.pop(name)) if name in given else None for name in moved]
    if op == "TopK" and opset >= since:
        operands[1] = operands[1].reshape(1)
    while operands and operands[-1] is None:
        operands.pop()
    if not schema.min_input <= len(operands) <= schema.max_input:
        raise UnfitError
    return operands, {name: value for name, value in given.items() if name in schema.attributes}


def require_types(op, opset, operands):
    formals = schema_of(op, opset).inputs
    for slot, operand in enumerate(operands):
        if operand is not None:
            kind = onnx.TensorProto.DataType.Name(onnx.helper.np_dtype_to_tensor_dtype(operand.dtype))
            if f"tensor({kind.lower()})" not in formals[min(slot, len(formals) - 1)].types:
                raise UnfitError
