"""Seeded random graphs. `builder` grows one from the recipes in the other modules, one for each operator or motif."""

import random
from dataclasses import dataclass

import onnx
from onnx import helper

from random_graphs import control, convolutions, elementwise, products, shapes
from random_graphs.builder import RECIPES, Builder, require
from support import port

__all__ = ["RECIPES", "Case", "control", "convolutions", "elementwise", "products", "random_case", "shapes"]

OPSETS = range(7, 29)  # ONNX Runtime loads no later one.
INT8_OPSETS = range(7, 28)  # It has no QuantizeLinear or DequantizeLinear for opset 28.
FEWEST_NODES, MOST_NODES = 3, 15


@dataclass
class Case:
    seed: int
    model: onnx.ModelProto
    feed: dict
    recipes: list
    batch: int

    def __str__(self):
        shapes = {name: array.shape for name, array in self.feed.items()}
        graph = helper.printable_graph(self.model.graph)
        return f"seed {self.seed}, opset {self.model.opset_import[0].version}, {self.recipes}, fed {shapes}\n{graph}"


def grow(g, chosen):
    x = g.find(lambda each: chosen.suits(each) and not each.constant)
    x = x or g.new_input(g.choice(chosen.ranks))
    require(chosen.suits(x))
    y = g.apply(chosen, x)
    require(len(g.operators) <= MOST_NODES)
    return y


def finish(g):
    """What nothing reads is an output, and so are some other values. Some models state their inner shapes."""
    read = set(control.names_read(g.nodes))
    made = [each for each in g.offered if each not in g.inputs]
    outputs = [each for each in made if each.name not in read or each is made[-1] or g.chance(0.15)]
    outputs += [g.choice(g.inputs)] if g.chance(0.05) else []
    ports = [port(each.name, each.dtype, [g.maybe(size, 0.3) for size in each.shape]) for each in g.shuffled(outputs)]
    graph = helper.make_graph(g.nodes, "random", g.ports, ports, g.initializers)
    imports = [helper.make_opsetid("", g.opset)]
    model = helper.make_model(graph, opset_imports=imports, ir_version=max(helper.find_min_ir_version_for(imports), 4))
    return onnx.shape_inference.infer_shapes(model) if g.chance(0.3) else model


def random_case(seed, for_int8):
    dice = random.Random(f"{seed} {for_int8}")
    g = Builder(dice.getrandbits(32), dice.choice(INT8_OPSETS if for_int8 else OPSETS), for_int8)
    layers = [each for each in RECIPES if each.is_layer]
    target = g.between(FEWEST_NODES, MOST_NODES - 2)
    while len(g.operators) < target:
        wants_layer = g.chance((0.4 if g.operators else 0.85) if for_int8 else 0.2)
        chosen = g.choice(layers if wants_layer else RECIPES)
        g.attempt(lambda chosen=chosen: grow(g, chosen))
    return Case(seed, finish(g), {each.name: each.array for each in g.inputs}, g.recipes, g.batch)
