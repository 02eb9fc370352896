"""Recipes for arithmetic, activations, reductions and normalisations."""

import numpy as np
from onnx import TensorProto, helper

from random_graphs.builder import recipe, require
from random_graphs.spelling import REDUCTIONS


def broadcast_shape(g, x):
    shape = [size if g.chance(0.6) else 1 for size in x.shape][g.between(0, x.rank) * g.chance(0.5) :]
    return [g.choice([1, 2])] * (len(shape) == x.rank < 5 and g.chance(0.15)) + shape


def broadcasts(a, b):
    return all(m == n or 1 in (m, n) for m, n in zip(a.shape[::-1], b.shape[::-1], strict=False))


def partner(g, x, exact=False):
    """Something to combine with `x`: an earlier value, an input or a constant."""
    found = g.find(lambda y: y is not x and y.dtype == x.dtype and broadcasts(x, y) and (y.exact or not exact))
    if found and g.chance(0.6):
        return found
    array = g.normal(*broadcast_shape(g, x))
    return g.fresh(array) if g.chance(0.3) else array


def relu(g, x):
    return g.op("Relu", x)


def clip(g, x):
    low, high = g.choice([(0.0, 6.0), (0.0, 1.0), (-1.0, 1.0), (0.25, 2.0), (-2.0, -0.25), (0.0, None), (None, 0.5)])
    return g.op("Clip", x, min=low, max=high)


def leaky(g, x):
    return g.op(g.choice(["LeakyRelu", "Elu", "Selu", "Celu"]), x, alpha=g.maybe(g.choice([0.1, 0.5, 1.5])))


def prelu(g, x):
    return g.op("PRelu", x, g.normal(*[g.choice([size, 1]) for size in x.shape[1:]], scale=0.3))


def smooth(g, x):
    return g.op(g.choice(["Sigmoid", "Tanh", "Softplus", "Softsign", "HardSwish", "Mish", "Erf"]), x)


def hard_sigmoid(g, x):
    return g.op("HardSigmoid", x, alpha=g.maybe(1 / 6), beta=g.maybe(0.4, 0.2))


def gated(g, x):
    """SiLU or HardSwish, or a gate that misses them."""
    gate = g.op("Sigmoid", x) if g.chance(0.5) else hard_sigmoid(g, x)
    return g.either_way("Mul", x if g.chance(0.85) else partner(g, x), gate)


def hard_swish_spelled_out(g, x):
    gate = g.op("Clip", g.either_way("Add", x, g.choice([3.0, 3.0, 2.0])), min=0.0, max=6.0)
    return g.op("Div", g.either_way("Mul", x, gate), g.choice([6.0, 6.0, 5.0]))


def gelu(g, x):
    if g.opset >= 20 and g.chance(0.4):
        return g.op("Gelu", x, approximate=g.maybe("tanh"))
    half, one = g.choice([(0.5, 1.0)] * 4 + [(0.51, 1.0), (0.5, 1.02)])
    with g.in_float():
        if g.chance(0.3):
            cubic = g.either_way("Add", x, g.either_way("Mul", g.op("Pow", x, 3.0), g.choice([0.044715, 0.05])))
            curve = g.op("Tanh", g.either_way("Mul", cubic, (2 / np.pi) ** 0.5))
        else:
            root = g.choice([2**0.5] * 4 + [1.4])
            curve = g.op("Erf", g.op("Div", x, root) if g.chance(0.6) else g.either_way("Mul", x, 1 / root))
        a, b, c = g.shuffled([x, g.either_way("Add", curve, one), half])
        return g.either_way("Mul", g.either_way("Mul", a, b), c)


ACTIVATIONS = [relu, clip, leaky, prelu, smooth, hard_sigmoid, gated, hard_swish_spelled_out, gelu]
for each in ACTIVATIONS:
    recipe()(each)


def activation(g, x):
    return g.choice([relu, relu, relu, clip, *ACTIVATIONS])(g, x)


@recipe()
def unary(g, x):
    return g.op(g.choice(["Neg", "Abs", "Exp", "Sin", "Cos", "Atan", "Sinh", "Asinh", "Identity", "Dropout"]), x)


@recipe()
def of_positives(g, x):
    positive = g.op("Add", g.op("Abs", x), 0.5)
    op = g.choice(["Sqrt", "Log", "Reciprocal", "Pow"])
    return g.op(op, positive, g.choice([0.5, -1.0, 1.0, 1.7, 2.0]) if op == "Pow" else None)


@recipe()
def arithmetic(g, x):
    return g.either_way(g.choice(["Add", "Add", "Sub", "Mul"]), x, partner(g, x))


@recipe()
def division(g, x):
    return g.op("Div", x, g.gains(*broadcast_shape(g, x)))


@recipe()
def nearly_nothing(g, x):
    """An identity, unless its constant broadcasts `x` or is a little off."""
    op, neutral = g.choice([("Add", 0), ("Sub", 0), ("Mul", 1), ("Div", 1)])
    return g.op(op, x, np.full(broadcast_shape(g, x), neutral + g.choice([0, 0, 0.01]), np.float32))


@recipe()
def variadic(g, x):
    other = partner(g, x) if g.opset >= 8 else g.normal(*x.shape)
    return g.op(g.choice(["Sum", "Mean", "Max", "Min"]), *g.shuffled([x, other, x][: g.between(1, 3)]))


@recipe(exact=True)
def stepwise(g, x):
    return g.op(g.choice(["Floor", "Ceil", "Round", "Sign", "ThresholdedRelu", "Shrink"]), x)


@recipe(exact=True)
def selection(g, x):
    op = g.choice(["Less", "Greater", "Equal", "LessOrEqual", "GreaterOrEqual"])
    mask = g.op(op, x, partner(g, x, exact=True))
    if g.chance(0.4):
        mask = g.op(g.choice(["And", "Or", "Xor"]), g.op("Not", mask), g.normal(*x.shape[-1:]) > 0)
    return g.op("Where", mask, x, partner(g, mask_like(g, mask))) if g.chance(0.6) else mask_like(g, mask)


def mask_like(g, mask):
    return g.op("Cast", mask, to=TensorProto.FLOAT)


@recipe(exact=True)
def in_another_type(g, x):
    dtype = np.dtype(g.choice([np.int32, np.int64, np.float64, np.int8, np.int16]))
    y = g.op("Cast", x, to=helper.np_dtype_to_tensor_dtype(dtype))
    op = g.choice(["Add", "Sub", "Mul", "Div", "Max", *["Mod"] * (dtype.kind == "i")])
    y = g.op(op, y, g.rng.choice([-3, -2, 2, 5], broadcast_shape(g, x) if g.opset >= 8 else x.shape).astype(dtype))
    return g.op("Cast", y, to=TensorProto.FLOAT) if g.chance(0.7) else y


@recipe(1)
def reduction(g, x):
    op = g.choice(REDUCTIONS)
    require((op, g.opset) != ("ReduceLogSumExp", 28))  # ONNX Runtime has no kernel for it.
    require(op != "ReduceMean" or x.size)  # The mean of nothing is undefined: NaN in quantd, 0 in ONNX Runtime.
    return g.op(op, x, axes=g.maybe(g.axes(x), 0.85), keepdims=g.maybe(g.between(0, 1)))


@recipe(1)
def running_sum(g, x):
    return g.op("CumSum", x, np.int64(g.axis(x)), exclusive=g.maybe(1), reverse=g.maybe(1))


@recipe(1, empty_axes=0, exact=True)
def ranking(g, x):
    axis = g.axis(x)
    if g.chance(0.5):
        return g.op("TopK", x, k=g.between(1, x.shape[axis]), axis=axis, largest=g.maybe(0), results=2)[g.between(0, 1)]
    op = g.choice(["ArgMax", "ArgMin"])
    return g.op(op, x, axis=axis, keepdims=g.maybe(0), select_last_index=g.maybe(1))


@recipe(2)
def softmax(g, x):
    return g.op(g.choice(["Softmax", "LogSoftmax"]), x, axis=g.maybe(g.axis(x), 0.7))


@recipe(1, empty_axes=0)
def layer_norm(g, x):
    axis = g.choice([x.rank - 1, g.between(0, x.rank - 1)])
    gains, bias = g.gains(*x.shape[axis:]), g.maybe(g.normal(*x.shape[axis:], scale=0.3))
    op = g.choice(["LayerNormalization", "LayerNormalization", "RMSNormalization"])
    return g.op(op, x, gains, bias, axis=g.axis(x, axis), epsilon=g.maybe(0.01))


@recipe(1, empty_axes=0)
def layer_norm_spelled_out(g, x):
    """Or RMSNorm. The misses have other axes, another power, or gains that vary along another axis."""

    def axes():
        return [g.axis(x, x.rank - 1)] if g.chance(0.9) else g.axes(x)

    with g.in_float():
        centred = g.op("Sub", x, g.op("ReduceMean", x, axes=axes())) if g.chance(0.75) else x
        squares = g.op("Pow", centred, g.choice([2.0] * 5 + [4.0])) if g.chance(0.7) else g.op("Mul", centred, centred)
        spread = g.op("Sqrt", g.either_way("Add", g.op("ReduceMean", squares, axes=axes()), g.choice([1e-5, 0.1])))
        y = g.op("Div", centred, spread) if g.chance(0.8) else g.either_way("Mul", centred, g.op("Reciprocal", spread))
        for op in ["Mul", "Add"][: g.choice([0, 1, 2, 2])]:
            y = g.either_way(op, y, g.gains(*(x.shape[-1:] if g.chance(0.8) else broadcast_shape(g, y))))
        return y


@recipe(3, empty_axes=0)
def channel_norm(g, x):
    channels = x.shape[1]
    if g.chance(0.3):
        require(x.rank == 4)  # ONNX Runtime has LRN for images only.
        return g.op("LRN", x, size=g.choice([1, 3, 5]), alpha=g.maybe(0.3), beta=g.maybe(0.5), bias=g.maybe(2.0))
    # With a variance of 0, ONNX Runtime subtracts two large products, and is itself off by more than the tolerance.
    require(max(x.shape[2:]) > 1)
    op = "GroupNormalization" if g.opset >= 21 and g.chance(0.5) else "InstanceNormalization"
    groups = g.choice(divisors(channels))
    return g.op(op, x, g.gains(channels), g.normal(channels, scale=0.3), num_groups=groups, epsilon=g.maybe(0.01))


def divisors(number):
    return [each for each in range(1, number + 1) if number % each == 0]
