"""The ways in which exporters write a constant. Each returns its name, or None if it does not suit the array."""

import numpy as np
from onnx import helper, numpy_helper

from support import port


def element_type(array):
    return helper.np_dtype_to_tensor_dtype(array.dtype)


def initializer(g, array):
    name = g.name("w")
    g.initializers.append(numpy_helper.from_array(array, name))
    return name


def made_by(g, op, *inputs, **attributes):
    name = g.name("c")
    g.nodes.append(helper.make_node(op, inputs, [name], **attributes))
    return name


def typed_fields(g, array):
    name = g.name("w")
    g.initializers.append(helper.make_tensor(name, element_type(array), array.shape, array.ravel().tolist()))
    return name


def listed_as_input(g, array):
    if g.outer:
        return None
    name = initializer(g, array)
    g.ports.append(port(name, array.dtype, array.shape))
    return name


def constant_node(g, array):
    if g.opset < 9 and array.dtype.kind != "f":
        return None
    return made_by(g, "Constant", value=numpy_helper.from_array(array))


def constant_numbers(g, array):
    kind = {"float32": "float", "int64": "int"}.get(array.dtype.name)
    if g.opset < 12 or not kind or array.ndim > 1 or not array.size:
        return None
    return made_by(g, "Constant", **{f"value_{kind}{'s' * array.ndim}": array.tolist()})


def through_identity(g, array):
    return made_by(g, "Identity", initializer(g, array))


def through_cast(g, array):
    return made_by(g, "Cast", initializer(g, array.astype(float)), to=element_type(array)) if is_small(array) else None


def through_transpose(g, array):
    return made_by(g, "Transpose", initializer(g, array.T)) if array.ndim > 1 else None


def through_reshape(g, array):
    if not array.size:
        return None
    return made_by(g, "Reshape", initializer(g, array.ravel()), initializer(g, np.array(array.shape, np.int64)))


def of_shape(g, array):
    if g.opset < 9 or len(np.unique(array)) != 1:
        return None
    shape = initializer(g, np.array(array.shape, np.int64))
    return made_by(g, "ConstantOfShape", shape, value=numpy_helper.from_array(array.ravel()[:1]))


def is_small(array):
    return np.abs(array.astype(float)).max(initial=0) < 2**53


DISGUISES = [
    typed_fields,
    listed_as_input,
    constant_node,
    constant_numbers,
    through_identity,
    through_cast,
    through_transpose,
    through_reshape,
    of_shape,
]


def write_constant(g, array):
    disguised = g.choice(DISGUISES)(g, array) if g.chance(0.4) else None
    return disguised or initializer(g, array)
