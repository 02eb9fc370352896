"""Recipes for convolutional networks."""

import math

import numpy as np

from operator_cases import ints
from random_graphs import elementwise, shapes
from random_graphs.builder import recipe, require
from random_graphs.constants import initializer
from random_graphs.elementwise import activation, broadcast_shape, divisors, hard_sigmoid
from random_graphs.values import Value


def window(g, x, dilates=True):
    """A kernel that fits `x`, with its strides and padding."""
    sizes = x.shape[2:]
    kernel = [g.choice([1, 2, 3, 3, 5]) for _ in sizes] if g.chance(0.4) else [g.choice([1, 3])] * len(sizes)
    strides = g.maybe([g.between(1, 2) for _ in sizes], 0.4)
    if g.chance(0.15):
        return {"kernel_shape": kernel, "strides": strides, "auto_pad": g.choice(["SAME_UPPER", "SAME_LOWER"])}
    dilations = [g.choice([1, 1, 1, 2]) if dilates else 1 for _ in sizes]
    pads = [g.between(0, side - 1) for side in kernel * 2] if g.chance(0.4) else [side // 2 for side in kernel * 2]
    for axis, size in enumerate(sizes):
        require(size + pads[axis] + pads[axis + len(sizes)] > (kernel[axis] - 1) * dilations[axis])
    return {"kernel_shape": kernel, "strides": strides, "pads": pads, "dilations": dilations if dilates else None}


def same_window(g, x):
    side = g.choice([1, 3])
    return {"kernel_shape": [side] * (x.rank - 2), "pads": [side // 2] * (2 * x.rank - 4)}


def conv(g, x, filters=None, shape=None):
    channels = x.shape[1]
    groups = g.choice([1, 1, channels, g.choice(divisors(channels))])
    groups = math.gcd(groups, filters or groups)
    filters = filters or groups * g.choice([1, 3, 8, 16, 20] if groups == 1 else [1, 1, 2, 4])
    shape = shape or window(g, x)
    kernel = shape["kernel_shape"]
    scale = (channels // groups * math.prod(kernel)) ** -0.5 / x.rms
    weights = g.weights(filters, channels // groups, *kernel, scale=scale)
    bias = g.maybe(g.normal(filters, scale=0.3), 0.7)
    return g.op("Conv", x, weights, bias, group=groups, **shape | {"kernel_shape": g.maybe(kernel)})


def per_channel(g, x):
    """The miss varies along other axes."""
    shape = [*[1] * g.chance(0.5), x.shape[1], *[1] * (x.rank - 2)] if g.chance(0.75) else broadcast_shape(g, x)
    op = g.choice(["Mul", "Add", "Mul", "Add", "Sub", "Div"])
    return g.op(op, x, g.gains(*shape)) if op == "Div" else g.either_way(op, x, g.gains(*shape))


@recipe(2, empty_axes=1)
def batch_norm(g, x):
    n = x.shape[1]
    gains = g.gains(n) * g.rng.choice(np.float32([1, 1, -1]), n)
    statistics = g.normal(n, scale=0.3), g.gains(n)
    return g.op("BatchNormalization", x, gains, g.normal(n, scale=0.3), *statistics, epsilon=g.maybe(0.1))


def tail(g, y):
    for step, probability in (batch_norm, 0.35), (per_channel, 0.25), (per_channel, 0.15), (activation, 0.6):
        y = step(g, y) if g.chance(probability) else y
    return y


@recipe(3, empty_axes=1, layer=True)
def conv_block(g, x):
    return tail(g, conv(g, x))


@recipe(3, empty_axes=1, layer=True)
def conv_after_scaling(g, x):
    return conv(g, g.choice([batch_norm, per_channel])(g, x))


@recipe(3, empty_axes=1, layer=True)
def padded(g, x):
    """Only zeros round the image can become the reader's own padding, and not a MaxPool's."""
    pads = [g.between(0, 2) if axis > 1 or g.chance(0.05) else 0 for axis in [*range(x.rank)] * 2]
    y = g.op("Pad", x, pads=pads, mode=g.maybe("edge", 0.2), value=g.choice([None, 0.0, 0.0, 1.0]))
    return g.choice([conv, conv, pool])(g, y)


@recipe(3, empty_axes=1, layer=True)
def transposed_conv(g, x):
    channels, axes = x.shape[1], x.rank - 2
    groups = g.choice([1, 1, channels, g.choice(divisors(channels))])
    each = g.choice([1, 3, 8] if groups == 1 else [1, 2])
    kernel, strides = ([g.between(1, most) for _ in range(axes)] for most in (4, 2))
    weights = g.weights(channels, each, *kernel, scale=(channels // groups * max(kernel)) ** -0.5 / x.rms)
    attributes = {
        "pads": g.maybe([g.between(0, (side - 1) // 2) for side in kernel * 2]),
        "output_padding": g.maybe([g.between(0, stride - 1) for stride in strides]),
        "dilations": g.maybe([g.between(1, 2) for _ in kernel], 0.2),
    }
    bias = g.maybe(g.normal(groups * each, scale=0.3))
    return tail(g, g.op("ConvTranspose", x, weights, bias, group=groups, strides=strides, **attributes))


@recipe(3, empty_axes=1)
def pool(g, x):
    op = g.choice(["MaxPool", "MaxPool", "AveragePool", "AveragePool", "LpPool"])
    shape = window(g, x, dilates=op == "MaxPool" and g.chance(0.3))
    ceil_mode = g.maybe(1, 0.25) if "pads" in shape else None
    if ceil_mode and g.opset < 22:
        # The checker then counts a last window that starts beyond the image, and the runtimes do not.
        ends = zip(shape["pads"][x.rank - 2 :], shape["kernel_shape"], strict=True)
        require(all(pad + max(shape["strides"] or [1]) <= side for pad, side in ends))
    return g.op(op, x, ceil_mode=ceil_mode, count_include_pad=g.maybe(1), **shape)


@recipe(3, empty_axes=1)
def global_pool(g, x):
    if g.chance(0.3):
        return g.op("ReduceMean", x, axes=[g.axis(x, axis) for axis in range(2, x.rank)])
    return g.op(g.choice(["GlobalAveragePool", "GlobalAveragePool", "GlobalMaxPool"]), x)


@recipe(3, 5, empty_axes=1)
def resize(g, x):
    scales = [1.0, 1.0, *(g.choice([1.0, 2.0, 2.0, 3.0]) for _ in x.shape[2:])]
    # ONNX Runtime interpolates in two or three axes, and cubically in two.
    mode = g.choice(["nearest", *["linear"] * (x.rank > 3), *["cubic"] * (x.rank == 4 and g.opset >= 11)])
    if g.opset < 10:
        return g.op("Upsample", x, scales=scales, mode=mode)
    if g.opset == 10:
        return g.op("Resize", x, np.float32(scales), mode=mode)
    # Beside sizes, ONNX Runtime refuses empty scales unless it can see that they are empty.
    nothing = np.float32([])
    unused = Value(initializer(g, nothing), nothing, constant=True) if g.opset < 13 or g.chance(0.3) else None
    sizes = ints(*x.shape[:2], *(g.choice([size * 2, size + 1, (size + 1) // 2]) for size in x.shape[2:]))
    target = [np.float32(scales)] if g.chance(0.6) else [unused, sizes]
    transform = g.maybe(g.choice(["asymmetric", "align_corners", "pytorch_half_pixel"]), 0.7)
    rounding = g.maybe("floor")
    return g.op(
        "Resize", x, unused, *target, mode=mode, coordinate_transformation_mode=transform, nearest_mode=rounding
    )


@recipe(3, empty_axes=1, layer=True)
def residual(g, x):
    y = tail(g, conv(g, x, x.shape[1], same_window(g, x)))
    shortcut = conv(g, x, x.shape[1], same_window(g, x)) if g.chance(0.3) else x
    y = g.either_way(
        g.choice(["Add", "Add", "Add", "Sum" if g.opset >= 8 else "Add", "Sub"]),
        y,
        shortcut if g.chance(0.85) else global_pool(g, x),
    )
    return activation(g, y) if g.chance(0.6) else y


@recipe(3, empty_axes=1, layer=True)
def squeeze_and_excite(g, x):
    x = tail(g, conv(g, x)) if g.chance(0.5) else x
    point = {"kernel_shape": [1] * (x.rank - 2)}
    y = conv(g, g.op("Relu", conv(g, global_pool(g, x), 4, point)), x.shape[1], point)
    return g.either_way("Mul", x, g.op("Sigmoid", y) if g.chance(0.5) else hard_sigmoid(g, y))


@recipe(3, empty_axes=1, layer=True)
def branches(g, x):
    parts = [tail(g, conv(g, x, None, same_window(g, x))), conv(g, x, None, same_window(g, x))]
    parts += [g.op("MaxPool", x, **same_window(g, x))] if g.chance(0.4) else []
    require(all(part.shape[2:] == x.shape[2:] and part.rank == x.rank for part in parts))
    y = g.op("Concat", *g.shuffled(parts), axis=g.axis(x, 1))
    return conv(g, y) if g.chance(0.6) else y


@recipe(3, empty_axes=1, layer=True)
def channels_last(g, x):
    """As from TensorFlow. The miss comes back by another order."""
    y = tail(g, conv(g, g.op("Transpose", x, perm=[0, x.rank - 1, *range(1, x.rank - 1)])))
    y = g.op("Transpose", y, perm=[0, *range(2, y.rank), 1] if g.chance(0.8) else g.shuffled(range(y.rank)))
    return activation(g, g.op("Add", y, g.normal(y.shape[-1], scale=0.3))) if g.chance(0.6) else y


def joined(g, x):
    """With a sibling or with itself."""
    other = conv(g, x, x.shape[1], same_window(g, x)) if g.chance(0.7) else activation(g, x)
    op = g.choice(["Add", "Add", "Mul", "Concat"])
    return g.op(op, *g.shuffled([x, other]), axis=g.axis(x, g.choice([1, 1, x.rank - 1])))


CARRIERS = [
    *(pool, pool, global_pool, resize, joined, joined, activation, activation, per_channel, batch_norm),
    *(shapes.concat, shapes.split, shapes.slicing, shapes.pad, shapes.transpose, shapes.reshape, shapes.gather),
    *(elementwise.reduction, elementwise.softmax, elementwise.arithmetic, elementwise.channel_norm),
]


@recipe(3, empty_axes=1, layer=True, weight=6)
def between_layers(g, x):
    """What 8 bits and the channels-last layout are carried through, or stop at."""
    y = conv(g, x)
    for _ in range(g.between(1, 3)):
        y = g.choice(CARRIERS)(g, y)
        require(3 <= y.rank <= 5 and y.size)
    if g.chance(0.8):
        return conv(g, y)
    y = g.op("Flatten", y)
    return g.op("Gemm", y, g.normal(y.shape[1], 10, scale=y.shape[1] ** -0.5 / y.rms), g.normal(10))
