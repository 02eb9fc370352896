"""Grows a graph from recipes. Each node is run as it is added, so a recipe sees its operands' shapes and sizes."""

import contextlib
import itertools
import random
from dataclasses import dataclass

import numpy as np
import onnx
import onnxruntime as ort
from onnx import helper

from random_graphs.constants import write_constant
from random_graphs.spelling import UnfitError, require_types, spell
from random_graphs.values import TWINS, Value, shaken_as_codes, shaken_as_floats
from support import make_model, port

# How close the twins of a value must stay. The tests ask for less, by a margin for bad luck.
STEADY_FLOAT_DB, STEADY_INT8_DB = 95, 30
LARGEST_SIZE = 20_000

LAYERS = {"Conv", "ConvTranspose", "MatMul", "Gemm", "Einsum", "LSTM", "GRU", "RNN"}
# These round nothing: from exact operands, they give exact results.
EXACT = {
    *("Identity", "Dropout", "Reshape", "Flatten", "Squeeze", "Unsqueeze", "Transpose", "Concat", "Split", "Slice"),
    *("Expand", "Tile", "Pad", "Gather", "GatherElements", "GatherND", "Where", "Trilu", "Cast", "TopK", "MaxPool"),
    *("Neg", "Abs", "Relu", "Max", "Min", "Clip", "Floor", "Ceil", "Round", "Sign", "Hardmax", "ArgMax", "ArgMin"),
    *("Less", "Greater", "Equal", "LessOrEqual", "GreaterOrEqual", "NonZero", "ThresholdedRelu", "Shrink"),
}


@dataclass
class Recipe:
    make: object
    ranks: range
    empty_axes: int
    needs_exact: bool
    is_layer: bool

    def suits(self, x):
        has_shape = x.rank in self.ranks and all(x.shape[self.empty_axes :])
        return x.dtype == np.float32 and has_shape and (x.exact or not self.needs_exact)


RECIPES = []


def recipe(least=0, most=5, *, empty_axes=5, exact=False, layer=False, weight=1):
    """Registers `make(g, x)`, which returns what it makes of a float32 `x` with `least` to `most` axes.

    Only the first `empty_axes` may have size 0. An `exact` recipe wants an `x` that was never rounded. Layers are drawn
    more often than the rest, and `weight` multiplies the odds.
    """

    def register(make):
        RECIPES.extend([Recipe(make, range(least, most + 1), empty_axes, exact, layer)] * weight)
        return make

    return register


def require(condition):
    if not condition:
        raise UnfitError


def run_node(node, opset, feeds):
    """For each output, its array under each feed."""
    # With shapes stated, a Resize does not load if its empty scales are fed. Without, nor does a body that holds one.
    inputs = {
        name: (array.dtype, None if node.op_type == "Resize" else array.shape) for name, array in feeds[0].items()
    }
    model = make_model([node], inputs, {}, opset=opset)
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in node.output)
    options = ort.SessionOptions()
    options.log_severity_level = 4
    options.intra_op_num_threads = 1
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    try:
        session = ort.InferenceSession(model.SerializeToString(), options)
    except ort.capi.onnxruntime_pybind11_state.NotImplemented as error:
        # ONNX Runtime lacks kernels for some of the types that a schema allows, such as Where on int8.
        require(all(array.dtype == np.float32 for array in feeds[0].values()))
        raise AssertionError(f"no oracle for {node.op_type} at opset {opset}") from error
    return zip(*(session.run(None, feed) for feed in feeds), strict=True)


class Builder:
    """A graph or a body. One that is `for_int8` has more layers, one batch size, and values that bear 8 bits."""

    def __init__(self, seed, opset, for_int8, outer=None):
        self.dice = random.Random(seed)
        self.rng = np.random.default_rng(seed)
        self.opset, self.for_int8, self.outer = opset, for_int8, outer
        self.root = outer.root if outer else self
        self.numbers = outer.numbers if outer else itertools.count()
        self.batch = outer.batch if outer else self.choice([1, 2, 3])
        self.stays_float = not for_int8
        self.nodes, self.initializers, self.ports, self.inputs = [], [], [], []
        self.values = []  # All that this graph defines.
        self.offered = []  # Those that recipes may read, and that may be outputs.
        self.operators = []  # The nodes, less those that only spell a constant.
        self.recipes = []

    def body(self):
        return Builder(self.dice.getrandbits(32), self.opset, self.for_int8, self)

    def scopes(self):
        return [*self.outer.scopes(), self] if self.outer else [self]

    def name(self, stem):
        return f"{stem}{next(self.numbers)}"

    # Dice

    def chance(self, probability):
        return self.dice.random() < probability

    def choice(self, options):
        return self.dice.choice(options)

    def between(self, least, most):
        return self.dice.randint(least, most)

    def maybe(self, value, probability=0.5):
        return value if self.chance(probability) else None

    def shuffled(self, items):
        return self.dice.sample(list(items), len(items))

    def axis(self, x, axis=None):
        """Any axis of `x`, or the one given. Since opset 11, it may count from the end."""
        axis = self.dice.randrange(x.rank) if axis is None else axis
        return axis - x.rank if self.opset >= 11 and self.chance(0.4) else axis

    def axes(self, x):
        return [self.axis(x, axis) for axis in self.shuffled(range(x.rank))[: self.between(1, x.rank)]]

    def normal(self, *shape, scale=1.0):
        return np.asarray(scale * self.rng.standard_normal(shape), np.float32)

    def gains(self, *shape):
        return np.asarray(self.rng.uniform(0.5, 1.5, shape), np.float32)

    # Values

    def input(self, array):
        value = Value(self.name("x"), array)
        free = [self.choice([f"size{size}", None]) if self.chance(0.3) else size for size in array.shape]
        self.root.ports.append(port(value.name, array.dtype, free))
        self.root.inputs.append(value)
        self.root.values.append(value)
        return value

    def fresh(self, array):
        """An input, if a dataset could feed it; else a constant."""
        return self.input(array) if not self.for_int8 or array.shape[:1] == (self.batch,) else self.constant(array)

    def constant(self, array):
        """It may be defined in any graph round this one."""
        scope = self.choice(self.scopes())
        value = Value(write_constant(scope, array), array, constant=True)
        scope.values.append(value)
        return value

    def weights(self, *shape, scale):
        """Often those of an earlier layer, if they have the shape."""
        known = [each for scope in self.scopes() for each in scope.values if each.constant and each.shape == shape]
        known = [each for each in known if each.dtype == np.float32 and 0.5 < each.rms / scale < 2]
        return self.choice(known) if known and self.chance(0.6) else self.normal(*shape, scale=scale)

    def operand(self, given):
        """An array becomes a constant or, now and then, an input: a near miss for whatever wants a constant."""
        if given is None or isinstance(given, Value):
            return given
        array = np.asarray(given, np.float32 if isinstance(given, float) else None)
        if self.for_int8 or self.chance(0.94):
            return self.constant(array)
        value = self.input(array)
        value.constant = True
        return value

    def find(self, suits):
        """An offered value, most often the latest that suits, or None."""
        found = [each for scope in self.scopes() for each in scope.offered if suits(each)]
        return None if not found else found[-1] if self.chance(0.65) else self.choice(found)

    def new_input(self, rank):
        shape = [self.choice([1, 1, 2, 3, 4, 5, 8]) for _ in range(rank)]
        if rank > 1 and self.chance(0.6):
            shape[self.choice([1, -1])] = self.choice([6, 12, 16, 17, 24, 32, 40])
        if self.for_int8:
            shape[:1] = [self.batch]
        elif rank and self.chance(0.2):
            shape[self.choice([0, self.between(0, rank - 1)])] = 0
        value = self.input(self.normal(*shape))
        require(value.size <= LARGEST_SIZE // 4 and self.is_steady(value))
        self.root.offered.append(value)
        return value

    def is_steady(self, value):
        return value.size <= LARGEST_SIZE and value.is_steady(STEADY_INT8_DB if self.for_int8 else STEADY_FLOAT_DB)

    # Nodes

    @contextlib.contextmanager
    def in_float(self):
        """For the inside of a motif that no quantizer should round, such as a normalisation."""
        before, self.stays_float = self.stays_float, True
        try:
            yield
        finally:
            self.stays_float = before

    def shaken(self, op, value, is_layer):
        if not value.is_float or (value.exact and not is_layer and (value.constant or op in EXACT)):
            return value.twins
        as_codes = (is_layer and self.for_int8) or not (value.exact or self.stays_float)
        return (shaken_as_codes if as_codes else shaken_as_floats)(self.rng, value)

    def op(self, op, *operands, results=None, captures=(), **attributes):
        """Adds a node. Returns its output, or a list if it is told the number of `results`."""
        operands, attributes = spell(op, self.opset, operands, attributes)
        operands = [self.operand(each) for each in operands]
        require_types(op, self.opset, operands)
        read = [each for each in (*operands, *captures) if each]
        is_layer = op in LAYERS or (op == "Gather" and read[0].constant and read[0].is_float)
        outputs = [self.name(op.lower()) for _ in range(results or 1)]
        names = [each.name if each else "" for each in operands]
        node = helper.make_node(op, names, outputs, self.maybe(f"/{op}/{outputs[0]}", 0.8), **attributes)

        arrays = {each.name: [each.array, *self.shaken(op, each, is_layer)] for each in read}
        feeds = [{name: each[run] for name, each in arrays.items()} for run in range(1 + TWINS)]
        exact = op in EXACT and not is_layer and all(each.exact for each in read)
        constant = all(each.constant for each in read)
        made = [
            Value(name, array, twins, exact or array.dtype.kind != "f", constant)
            for name, (array, *twins) in zip(outputs, run_node(node, self.opset, feeds), strict=True)
        ]
        require(all(each.size <= LARGEST_SIZE and np.isfinite([each.array, *each.twins]).all() for each in made))
        self.nodes.append(node)
        self.operators.append(node)
        self.values += made
        # Other readers of a motif's inner values make it a near miss.
        self.offered += [each for each in made if self.chance(0.1) and self.is_steady(each)]
        return made if results else made[0]

    def either_way(self, op, a, b):
        return self.op(op, *self.shuffled([a, b]))

    # Recipes

    def apply(self, chosen, x):
        y = chosen.make(self, x)
        require(self.is_steady(y))
        self.offered = [*(each for each in self.offered if each is not y), y]
        self.root.recipes.append(chosen.make.__name__)
        return y

    def attempt(self, step):
        """Returns what `step` returns; or takes back all that it did and returns None, if it proves unfit."""
        before = [
            (scope, name, list(items))
            for scope in self.scopes()
            for name, items in vars(scope).items()
            if isinstance(items, list)
        ]
        try:
            return step()
        except UnfitError:
            for scope, name, items in before:
                setattr(scope, name, items)
            return None
