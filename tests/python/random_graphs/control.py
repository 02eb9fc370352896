"""Recipes for If and Loop. Their bodies are grown from the same recipes, and read outer values and weights."""

import numpy as np
from onnx import TensorProto, helper

from random_graphs.builder import RECIPES, recipe, require
from random_graphs.values import Value
from support import port

DEEPEST = 2


def names_read(nodes):
    for node in nodes:
        yield from node.input
        for attribute in node.attribute:
            yield from names_read(attribute.g.node)


def same_shape_step(body, x):
    def step():
        wants_layer = body.chance(0.5)
        chosen = body.choice([each for each in RECIPES if each.suits(x) and (each.is_layer or not wants_layer)] or [0])
        require(chosen)
        y = body.apply(chosen, x)
        require((y.dtype, y.shape) == (x.dtype, x.shape) and y in body.values and len(body.operators) <= 8)
        return y

    return next(filter(None, (body.attempt(step) for _ in range(8))), None) or body.op("Neg", x)


def graph_of(body, inputs, outputs):
    ports = [[port(each.name, each.dtype, [None] * each.rank) for each in values] for values in (inputs, outputs)]
    return helper.make_graph(body.nodes, body.name("body"), *ports, body.initializers)


def captures(g, *bodies):
    read = {name for body in bodies for name in names_read(body.nodes)}
    return [each for scope in g.scopes() for each in scope.values if each.name in read]


def add_rounding_inside(y, inner, times):
    """The twins of a whole If or Loop were shaken only on the way in."""
    y.twins = [twin + times * (each - inner.array) for twin, each in zip(y.twins, inner.twins, strict=True)]


def condition(g, x):
    """Known when the graph is compiled, when its shapes are, or only when it runs."""
    kind = g.choice(["constant", "shape", "input"])
    if kind == "shape":
        return g.op("Greater", g.op("Cast", g.op("Size", x), to=TensorProto.FLOAT), 30.0)
    return (g.input if kind == "input" else g.constant)(np.array(g.chance(0.5)))


@recipe(layer=True)
def branch(g, x):
    require(len(g.scopes()) <= DEEPEST)
    test, bodies = condition(g, x), [g.body(), g.body()]
    results = [same_shape_step(body, x) for body in bodies]
    otherwise, then = (graph_of(body, [], [y]) for body, y in zip(bodies, results, strict=True))
    y = g.op("If", test, then_branch=then, else_branch=otherwise, captures=captures(g, *bodies))
    add_rounding_inside(y, results[int(test.array)], 1)
    g.offered = [each for each in g.offered if each is not y]
    return y


@recipe(0, 4, layer=True)
def loop(g, x):
    """It ends by its count or by its condition. It may also stack what each round gives."""
    require(len(g.scopes()) <= DEEPEST)
    body, rounds = g.body(), g.between(0, 3)
    count, goes = Value(g.name("round"), np.array(0)), Value(g.name("goes"), np.array(True))
    state = Value(g.name("state"), x.array, x.twins, exact=False)
    body.values += [count, goes, state]
    inner = same_shape_step(body, state)
    inner = body.op("Add", inner, x) if g.chance(0.3) else inner
    ends_itself = rounds > 0 and g.chance(0.3)
    going = body.op("Less", count, np.int64(rounds - 1)) if ends_itself else body.op("Identity", goes)
    stacked = [body.op("Neg", inner)] if rounds and g.chance(0.4) else []
    graph = graph_of(body, [count, goes, state], [going, inner, *stacked])
    limit = np.int64(100 if ends_itself else rounds)
    made = g.op("Loop", limit, np.array(True), x, body=graph, captures=captures(g, body), results=1 + len(stacked))
    g.offered = [each for each in g.offered if each not in made]
    y = g.choice(made)
    add_rounding_inside(y, inner, rounds)
    return y
