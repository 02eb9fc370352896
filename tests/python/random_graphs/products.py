"""Recipes for matrix products, attention, tables and recurrent layers."""

import numpy as np

from operator_cases import ints
from random_graphs.builder import recipe
from random_graphs.convolutions import batch_norm
from random_graphs.elementwise import activation, broadcast_shape, divisors, gelu, layer_norm, partner
from random_graphs.shapes import indices

WIDTHS = [1, 3, 8, 16, 17, 32, 70]


def matrix(g, x, *shape, depth):
    return g.weights(*shape, scale=max(depth, 1) ** -0.5 / x.rms)


def linear(g, x, width=None):
    depth = x.shape[-1]
    y = g.op("MatMul", x, matrix(g, x, depth, width or g.choice(WIDTHS), depth=depth))
    shape = y.shape[-1:] if width or g.chance(0.75) else broadcast_shape(g, y)
    return g.either_way("Add", y, g.normal(*shape, scale=0.3)) if g.chance(0.7) else y


def tail(g, y):
    y = g.either_way("Mul", y, g.gains(*g.choice([(), y.shape[-1:]]))) if g.chance(0.15) else y
    y = batch_norm(g, y) if y.rank > 1 and y.size and g.chance(0.15) else y
    y = activation(g, y) if g.chance(0.5) else y
    return g.either_way("Add", y, partner(g, y)) if g.chance(0.2) else y


@recipe(1, layer=True)
def dense(g, x):
    return tail(g, linear(g, x))


@recipe(2, 2, layer=True)
def gemm(g, x):
    trans_a, trans_b = g.chance(0.15), g.chance(0.5)
    rows, depth = x.shape[::-1] if trans_a else x.shape
    width = g.choice(WIDTHS)
    weights = matrix(g, x, *((width, depth) if trans_b else (depth, width)), depth=depth)
    bias = g.normal(*g.choice([(width,), (width,), (1, width), (), (rows, 1), (rows, width)]), scale=0.3)
    factors = {"alpha": g.maybe(g.choice([0.5, -1.5]), 0.25), "beta": g.maybe(g.choice([0.0, 2.0]), 0.25)}
    return tail(g, g.op("Gemm", x, weights, g.maybe(bias, 0.8), transA=int(trans_a), transB=int(trans_b), **factors))


@recipe(2, 4, layer=True)
def odd_product(g, x):
    """Weights on the left, in a stack, or in a vector."""
    rows, depth = x.shape[-2:]
    if g.chance(0.4):
        return g.op("MatMul", matrix(g, x, g.choice(WIDTHS), rows, depth=rows), x)
    shape = (depth,) if g.chance(0.3) else (*x.shape[-3:-2], depth, g.choice(WIDTHS))
    return tail(g, g.op("MatMul", x, matrix(g, x, *shape, depth=depth)))


@recipe(2, 4)
def gram(g, x):
    flipped = g.op("Transpose", x, perm=[*range(x.rank - 2), x.rank - 1, x.rank - 2])
    return g.op("Div", g.either_way("MatMul", x, flipped), float(max(*x.shape[-2:], 1)))


@recipe(3, 3, empty_axes=0)
def einsum(g, x):
    equation = g.choice(["bij,jk->bik", "bij,jk->kbi", "...j,jk->...k", "bij,jk"])
    return g.op("Einsum", x, matrix(g, x, x.shape[2], 8, depth=x.shape[2]), equation=equation)


@recipe(2, 3, empty_axes=0, layer=True)
def feed_forward(g, x):
    y = layer_norm(g, x) if g.opset >= 17 and g.chance(0.5) else x
    y = g.either_way("Add", x, linear(g, g.choice([gelu, activation])(g, linear(g, y, 32)), x.shape[-1]))
    return layer_norm(g, y) if g.opset >= 17 and g.chance(0.5) else y


@recipe(3, 3, empty_axes=0, layer=True)
def attention(g, x):
    batch, length, width = x.shape
    heads = g.choice(divisors(width)[:3])
    query, key, value = (linear(g, x, width) if g.chance(0.4) else x for _ in range(3))
    has_heads = g.chance(0.5)

    def split(y, perm):
        return g.op("Transpose", g.op("Reshape", y, ints(0, 0, heads, -1)), perm=perm)

    if has_heads:
        query, key, value = split(query, [0, 2, 1, 3]), split(key, [0, 2, 3, 1]), split(value, [0, 2, 1, 3])
    else:
        key = g.op("Transpose", key, perm=[0, 2, 1])
    scores = g.op("MatMul", query, key)
    with g.in_float():
        scores = g.op("Div", scores, scores.rms) if g.chance(0.5) else g.either_way("Mul", scores, 1 / scores.rms)
        if g.chance(0.5):
            mask = np.float32(-1e4) * (np.arange(length) > g.rng.integers(0, length, (batch, 1, 1)))
            scores = g.op("Add", scores, g.fresh(mask[:, None] if has_heads else mask))
        shares = g.op("Softmax", scores, axis=g.axis(scores, scores.rank - 1))
    mixed = g.op("MatMul", shares, value)
    return g.op("Reshape", g.op("Transpose", mixed, perm=[0, 2, 1, 3]), ints(0, 0, -1)) if has_heads else mixed


@recipe(1, 3, layer=True)
def table(g, x):
    """Added to `x` if it fits. The table may also be the weights of the product that follows."""
    rows, width = g.choice([5, 40]), x.shape[-1] or 8
    entries = g.constant(g.normal(rows, width))
    if g.chance(0.15):
        return g.op("Gather", entries, indices(g, width, 3), axis=1)
    y = g.op("Gather", entries, g.fresh(indices(g, rows, *x.shape[:-1])))
    y = g.either_way("Add", x, y) if y.shape == x.shape else y
    return g.op("MatMul", y, g.op("Transpose", entries)) if g.chance(0.3) else y


@recipe(3, 3, empty_axes=0, layer=True)
def recurrent(g, x):
    op, gates = g.choice([("LSTM", 4), ("GRU", 3), ("RNN", 1)])
    steps, batch, width = x.shape
    direction = g.choice(["forward", "reverse", "bidirectional"])
    ways, hidden = 1 + (direction == "bidirectional"), g.choice([1, 4, 16])
    operands = [
        matrix(g, x, ways, gates * hidden, width, depth=width),
        g.normal(ways, gates * hidden, hidden, scale=0.5 * hidden**-0.5),
        g.maybe(g.normal(ways, 2 * gates * hidden, scale=0.3)),
        g.maybe(g.rng.integers(1, steps + 1, batch, np.int32), 0.25),
        *(g.maybe(g.normal(ways, batch, hidden, scale=0.5)) for _ in range(1 + (op == "LSTM"))),
    ]
    attributes = {"direction": direction, "hidden_size": hidden, "linear_before_reset": g.maybe(1)}
    y = g.choice(g.op(op, x, *operands, results=g.between(1, 2 + (op == "LSTM")), **attributes))
    return g.op("Squeeze", y, axes=[1]) if y.shape[1] == 1 and g.chance(0.7) else y
