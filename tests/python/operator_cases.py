"""Single-node cases for the operator tests. Many go into one model, so that they cost one process."""

import itertools
from dataclasses import dataclass, field

import numpy as np
import onnx
from onnx import helper

from support import make_model, ports_of, quantd, run_quantd

NEWEST_OPSET = 29
FLOATS = [np.float32, np.float64, np.float16]
SIGNED = [np.int8, np.int16, np.int32, np.int64]
UNSIGNED = [np.uint8, np.uint16, np.uint32, np.uint64]
INTEGERS = SIGNED + UNSIGNED
NUMBERS = FLOATS + INTEGERS
ALL_TYPES = [*NUMBERS, np.bool_]
ONE_OF_EACH_SIZE = [np.uint8, np.float16, np.float32, np.int64]
INT64_MIN, INT64_MAX = -(2**63), 2**63 - 1


def ints(*values):
    return np.array(values, np.int64)


def zeros(*shape, dtype=np.float32):
    return np.zeros(shape, dtype)


def random_array(rng, dtype, shape):
    """Integers cover their whole range, and one in eight is 0, 1, all ones or an end of it."""
    if dtype == np.bool_:
        return np.asarray(rng.random(shape) < 0.5)
    if dtype in FLOATS:
        return np.asarray(rng.normal(0, 2, shape), dtype)
    info = np.iinfo(dtype)
    edges = np.array([0, 1, ~dtype(0), info.min, info.max], dtype)
    anything = rng.integers(info.min, info.max, shape, dtype, endpoint=True)
    return np.where(rng.random(shape) < 1 / 8, rng.choice(edges, shape), anything)


def random_shape(rng, rank):
    return tuple(int(size) for size in rng.choice([0, 1, 2, 3, 5, 17], rank, p=[0.04, 0.21, 0.25, 0.25, 0.2, 0.05]))


@dataclass
class Case:
    """None marks an omitted input. `want` is an array, or a list of them. Without `ulps`, results must be equal."""

    op: str
    inputs: list
    want: object = None
    attributes: dict = field(default_factory=dict)
    ulps: float = 0
    floor: float = 0  # Below this size, `ulps` are those of this size.

    def outputs(self):
        return [np.asarray(array) for array in (self.want if isinstance(self.want, list) else [self.want])]

    def node(self, prefix):
        """The node, and its inputs by name."""
        names = ["" if array is None else f"{prefix}_in{slot}" for slot, array in enumerate(self.inputs)]
        outputs = [f"{prefix}_out{slot}" for slot in range(len(self.outputs()))]
        arrays = {name: np.asarray(array) for name, array in zip(names, self.inputs, strict=True) if name}
        return helper.make_node(self.op, names, outputs, prefix, **self.attributes), arrays

    def compare(self, outputs):
        inputs = [(a.dtype.name, a.shape if a.size > 8 else a.tolist()) for a in self.node("")[1].values()]
        label = f"{self.op} {self.attributes} of {inputs}"
        for want, got in zip(self.outputs(), outputs, strict=True):
            assert (got.dtype, got.shape) == (want.dtype, want.shape), label
            if self.ulps and want.dtype.kind == "f":
                info = np.finfo(want.dtype)
                rtol = self.ulps * float(info.eps)
                atol = rtol * max(self.floor, float(info.tiny))
                np.testing.assert_allclose(got.astype(float), want.astype(float), rtol, atol, err_msg=label)
            else:
                np.testing.assert_array_equal(got, want, label)


# Whether a case's input slot is a constant: the engine folds, binds or runs a node accordingly.
PLACEMENTS = [lambda slot: False, lambda slot: slot > 0, lambda slot: True]


def build(cases, is_constant):
    nodes, outputs, weights = [], {}, {}
    feed = {"spare": zeros(1)}
    for number, case in enumerate(cases):
        node, arrays = case.node(f"n{number}")
        nodes.append(node)
        for slot, (name, array) in enumerate(arrays.items()):
            (weights if is_constant(slot) else feed)[name] = array
        outputs |= {name: (want.dtype, want.shape) for name, want in zip(node.output, case.outputs(), strict=True)}
    return make_model(nodes, ports_of(feed), outputs, weights, NEWEST_OPSET), feed


def check(cases, folder):
    """Runs the cases with each placement of their inputs and another thread count, which may not change a bit."""
    cases = list(cases)
    assert cases
    runs = [
        run_quantd(*build(cases, is_constant), folder, "--threads", threads)
        for is_constant, threads in zip(PLACEMENTS, [3, 1, 2], strict=True)
    ]
    outputs = iter(runs[0])
    for case in cases:
        case.compare(list(itertools.islice(outputs, len(case.outputs()))))
    for first, *others in zip(*runs, strict=True):
        for other in others:
            np.testing.assert_array_equal(other, first, strict=True)


def check_refusal(case, message, folder):
    """The case, with its inputs fed, must fail with this in its message."""
    node, feed = case.node("bad")
    outputs = dict.fromkeys(node.output, (np.float32, None))
    onnx.save(make_model([node], ports_of(feed), outputs, opset=NEWEST_OPSET), folder / "bad.onnx")
    np.savez(folder / "in.npz", **feed)
    done = quantd("run", folder / "bad.onnx", "--inputs", folder / "in.npz", "-o", folder / "out.npz", status=1)
    assert message in done.stderr
    assert case.op in done.stderr
