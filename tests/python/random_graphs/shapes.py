"""Recipes that move data, and that compute shapes."""

import numpy as np
from onnx import TensorProto

from operator_cases import INT64_MAX, ints
from random_graphs.builder import recipe, require
from random_graphs.elementwise import divisors


@recipe(1)
def transpose(g, x):
    return g.op("Transpose", x, perm=g.maybe(g.shuffled(range(x.rank)), 0.9))


@recipe(2)
def there_and_back(g, x):
    perm = g.shuffled(range(x.rank))
    y = g.op("Transpose", x, perm=perm)
    y = g.op("Relu", y) if g.chance(0.5) else y
    return g.op("Transpose", y, perm=np.argsort(perm).tolist() if g.chance(0.7) else perm)


@recipe(empty_axes=0)
def reshape(g, x):
    shape, left = [], x.size
    for _ in range(g.between(0, 3)):
        require(left)
        shape.append(g.choice(divisors(left)))
        left //= shape[-1]
    shape = g.shuffled([*shape, left])
    shape = [0 if (size,) == x.shape[axis : axis + 1] and g.chance(0.5) else size for axis, size in enumerate(shape)]
    if g.chance(0.5):
        shape[g.between(0, len(shape) - 1)] = -1
    return g.op("Reshape", x, ints(*shape))


@recipe(1)
def flatten(g, x):
    return g.op("Flatten", x, axis=g.maybe(g.choice([g.axis(x), x.rank])))


@recipe(0, 4)
def unsqueeze(g, x):
    axis = g.between(0, x.rank)
    return g.op("Unsqueeze", x, axes=[axis - x.rank - 1 if g.opset >= 11 and g.chance(0.4) else axis])


@recipe(1)
def squeeze(g, x):
    axes = [g.axis(x, axis) for axis, size in enumerate(x.shape) if size == 1 and g.chance(0.8)]
    require(axes)
    return g.op("Squeeze", x, axes=g.maybe(axes, 0.8))


@recipe(1)
def concat(g, x):
    axis = g.choice([min(1, x.rank - 1), g.between(0, x.rank - 1)])

    def fits(y):
        return (y.dtype, y.rank) == (x.dtype, x.rank) and (np.delete(y.shape, axis) == np.delete(x.shape, axis)).all()

    def part():
        other = g.find(lambda y: y is not x and fits(y)) if g.chance(0.8) else x
        return other or g.fresh(g.normal(*x.shape[:axis], g.between(not g.for_int8, 3), *x.shape[axis + 1 :]))

    return g.op("Concat", *g.shuffled([x, *(part() for _ in range(g.between(0, 2)))]), axis=g.axis(x, axis))


@recipe(1)
def split(g, x):
    axis = g.axis(x)
    size = x.shape[axis]
    first = g.between(0, size)
    if size % 2 == 0 and size and g.chance(0.5):
        parts = g.op("Split", x, axis=axis, num_outputs=2, results=2)
        return g.op("Mul", parts[0], g.op("Sigmoid", parts[1]))
    parts = g.op("Split", x, axis=axis, split=[first, size - first], results=2)
    return g.op("Concat", *parts[::-1], axis=axis) if g.chance(0.3) else g.choice(parts)


@recipe(1)
def slicing(g, x):
    axes = g.axes(x)[:2]
    steps = [g.choice([1, 1, 2, -1, -2]) if g.opset >= 10 else 1 for _ in axes]
    starts = [g.choice([0, 0, 1, -2, -100] if step > 0 else [-1, 2, 100]) for step in steps]
    ends = [g.choice([-1, 2, 100, INT64_MAX] if step > 0 else [0, -100, -INT64_MAX]) for step in steps]
    return g.op("Slice", x, starts=starts, ends=ends, axes=axes, steps=g.maybe(steps, 0.5 if {*steps} == {1} else 1))


@recipe(1, empty_axes=0)
def pad(g, x):
    mode = g.choice(["constant", "constant", "edge", "reflect", *["wrap"] * (g.opset >= 19)])
    pads = [min(g.choice([0, 0, 1, 2]), size - 1 if mode == "reflect" else 2) for size in x.shape * 2]
    if mode == "constant" and x.shape[-1] > 1 and g.chance(0.2):
        pads[-1] = -1
    return g.op("Pad", x, pads=pads, mode=mode, value=g.maybe(g.choice([0.0, 1.5])))


@recipe(0, 4)
def expand(g, x):
    shape = [g.between(1, 3) if size == 1 else g.choice([size, 1]) for size in x.shape]
    return g.op("Expand", x, ints(*[2] * g.chance(0.3), *shape))


@recipe(1)
def tile(g, x):
    return g.op("Tile", x, ints(*[g.choice([1, 1, 2]) for _ in x.shape]))


def indices(g, size, *shape):
    require(size)
    return np.asarray(g.rng.integers(-size * (g.opset >= 11), size, shape), g.choice([np.int64, np.int32]))


@recipe(1, 4, empty_axes=0)
def gather(g, x):
    axis = g.axis(x)
    if g.chance(0.3):
        return g.op("GatherElements", x, indices(g, x.shape[axis], *x.shape), axis=axis)
    return g.op("Gather", x, indices(g, x.shape[axis], *g.choice([(), (1,), (3,), (2, 2)])), axis=axis)


@recipe(1, empty_axes=0)
def scatter(g, x):
    rows = ints(*g.shuffled(range(x.shape[0]))[:2]).reshape(-1, 1)
    return g.op("ScatterND", x, rows, g.normal(len(rows), *x.shape[1:]), reduction=g.maybe("add"))


@recipe(2)
def triangle(g, x):
    return g.op("Trilu", x, g.maybe(np.int64(g.between(-2, 2))), upper=g.maybe(0))


@recipe(4, 4, empty_axes=0)
def depth_and_space(g, x):
    if x.shape[1] % 4 == 0:
        return g.op("DepthToSpace", x, blocksize=2, mode=g.maybe("CRD"))
    require(x.shape[2] % 2 == x.shape[3] % 2 == 0)
    return g.op("SpaceToDepth", x, blocksize=2)


@recipe(1, 3, exact=True)
def positives(g, x):
    """Their number depends on the data."""
    where = g.op("Transpose", g.op("NonZero", g.op("Greater", x, 0.0)))
    return g.op("GatherND", x, where)


def size_along(g, x, axis):
    """A list of one size, as exporters read it."""
    if g.opset >= 15 and g.chance(0.3):
        return g.op("Shape", x, start=axis, end=axis + 1)
    if g.chance(0.5):
        return g.op("Slice", g.op("Shape", x), starts=[axis], ends=[axis + 1])
    return g.op("Unsqueeze", g.op("Gather", g.op("Shape", x), np.int64(axis)), axes=[0])


@recipe(2, empty_axes=0)
def computed_reshape(g, x):
    size = size_along(g, x, g.between(0, x.rank - 1))
    if size.array[0] % 2 == 0:
        size = g.op("Div", size, np.int64(2))
    return g.op("Reshape", x, g.op("Concat", *g.shuffled([size, ints(-1)]), axis=0))


@recipe(1)
def computed_slice(g, x):
    require(g.opset >= 10)
    axis = g.between(0, x.rank - 1)
    return g.op("Slice", x, ints(0), g.op("Sub", size_along(g, x, axis), ints(1)), ints(axis))


@recipe(1)
def positions(g, x):
    length = g.op("Gather", g.op("Shape", x), np.int64(x.rank - 1))
    steps = g.op("Cast", g.op("Range", np.int64(0), length, np.int64(1)), to=TensorProto.FLOAT)
    return g.op("Add", x, g.op("Sin", steps))


@recipe()
def filled_like(g, x):
    shape = g.op("Shape", x)
    return g.op("Sub", g.op("ConstantOfShape", shape) if g.chance(0.5) else g.op("Expand", 0.5, shape), x)
