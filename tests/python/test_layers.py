"""The float layers against ONNX Runtime, in the best instruction set and the plainest."""

import itertools
import math

import numpy as np
import onnx
import pytest
from onnx import helper

from operator_cases import PLACEMENTS, Case, build, check, check_refusal, random_array, zeros
from support import make_model, ports_of, quantd, run_ort, run_quantd, sqnr_db

LEAST_DB = 80
ORACLE_OPSET = 21

pytestmark = pytest.mark.usefixtures("isa")


@pytest.fixture
def normal(rng):
    return lambda *shape: np.asarray(rng.normal(0, 1, shape), np.float32)


class Layer(Case):
    def compare(self, outputs):
        label = f"{self.op} {self.attributes} of {[np.shape(array) for array in self.inputs]}"
        for want, got in zip(self.outputs(), outputs, strict=True):
            assert (got.dtype, got.shape) == (want.dtype, want.shape), label
            assert sqnr_db(want, got) >= LEAST_DB, label


def layer(op, *inputs, results=1, **attributes):
    """A case that wants what ONNX Runtime gives."""
    feed = {f"in{slot}": array for slot, array in enumerate(inputs)}
    outputs = {f"out{slot}": (np.float32, None) for slot in range(results)}
    node = helper.make_node(op, list(feed), list(outputs), **attributes)
    model = make_model([node], ports_of(feed), outputs, opset=ORACLE_OPSET)
    return Layer(op, list(inputs), run_ort(model, feed, optimize=False), attributes)


def check_products(cases, folder):
    """Constant weights go to another kernel, which rounds differently. The thread count may still not change a bit."""
    for is_constant in PLACEMENTS:
        model, feed = build(cases, is_constant)
        outputs, again = (run_quantd(model, feed, folder, "--threads", threads) for threads in (1, 3))
        for case, output, other in zip(cases, outputs, again, strict=True):
            case.compare([output])
            np.testing.assert_array_equal(other, output)


def test_matmul(normal, tmp_path):
    shapes = [
        [(5,), (5,)],
        [(5,), (5, 3)],
        [(4, 5), (5,)],
        [(5,), (2, 3, 5, 4)],
        [(2, 3, 4, 5), (5,)],
        [(2, 3, 4), (1, 1, 4, 5)],
        [(3, 4), (2, 4, 5)],
        [(2, 1, 3, 4), (5, 4, 2)],
        [(1, 300), (300, 700)],
        [(513, 20), (20, 515)],
        [(0, 3), (3, 2)],
        [(2, 0), (0, 3)],
        [(0, 2, 3), (0, 3, 2)],
    ]
    pairs = [(normal(*a), normal(*b)) for a, b in shapes]
    cases = [Layer("MatMul", [a, b], np.float32(a.astype(float) @ b)) for a, b in pairs]
    check_products(cases + [layer("MatMul", a, b) for a, b in pairs if a.size], tmp_path)


def test_gemm(normal, tmp_path):
    cases = [Layer("Gemm", [zeros(2, 0), zeros(0, 1), zeros(1) + 3], zeros(2, 1) + 6, {"beta": 2.0})]
    for (m, k, n), flip_a, flip_b in itertools.product([(1, 7, 5), (6, 1, 1), (130, 9, 140)], [0, 1], [0, 1]):
        a = normal(k, m) if flip_a else normal(m, k)
        b = normal(n, k) if flip_b else normal(k, n)
        cases.append(layer("Gemm", a, b, transA=flip_a, transB=flip_b))
        for shape in [(), (n,), (m, 1), (1, n), (m, n)]:
            cases.append(layer("Gemm", a, b, normal(*shape), transA=flip_a, transB=flip_b, alpha=-0.5, beta=2.0))
    check_products(cases, tmp_path)


def test_gemm_of_any_rank(normal, tmp_path):
    b = normal(4, 5)
    vector = normal(4)
    cases = [Layer("Gemm", [vector, b, zeros(5) + np.nan], vector @ b, {"transA": 1, "beta": 0.0})]
    for shape, addend in [((4,), (5,)), ((2, 3, 4), (2, 1, 5)), ((2, 1, 3, 4), (3, 1)), ((0, 3, 4), ())]:
        a, c = normal(*shape), normal(*addend)
        cases.append(Layer("Gemm", [a, b, c], a @ b + c))
    a, c = normal(2, 4, 3), normal(2, 1, 5)
    cases.append(Layer("Gemm", [a, b, c], a.swapaxes(1, 2) @ b + c / 2, {"transA": 1, "beta": 0.5}))
    check_products(cases, tmp_path)


@pytest.mark.parametrize("dtype", [np.float64, np.int32, np.uint32, np.int64, np.uint64])
def test_products_in_other_types(dtype, rng, tmp_path):
    """Integers wrap."""
    cases = []
    for shapes in [[(5,), (5,)], [(2, 1, 3, 4), (5, 4, 2)], [(2, 3, 4), (4, 5)], [(2, 0), (0, 3)]]:
        a, b = (random_array(rng, dtype, shape) for shape in shapes)
        cases.append(Case("MatMul", [a, b], a @ b, ulps=16, floor=8))
    for flip_a, flip_b in itertools.product([0, 1], [0, 1]):
        a, b, c = (random_array(rng, dtype, shape) for shape in [(3, 4), (4, 5), (5,)])
        attributes = {"transA": flip_a, "transB": flip_b, "alpha": 3.0, "beta": -2.0}
        inputs = [a.T.copy() if flip_a else a, b.T.copy() if flip_b else b, c]
        cases.append(Case("Gemm", inputs, a @ b * dtype(3) - c * dtype(2), attributes, ulps=16, floor=32))
    check(cases, tmp_path)


def random_window(rng, rank):
    """The sides of an input and of a kernel, and attributes that suit them."""
    kernel = rng.integers(1, 4, rank)
    strides = rng.integers(1, 4, rank)
    auto_pad = str(rng.choice(["NOTSET", "NOTSET", "NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"]))
    attributes = {"auto_pad": auto_pad, "strides": strides.tolist()}
    if auto_pad.startswith("SAME"):  # There, ONNX Runtime has no dilations, and pads by less than nothing.
        attributes["strides"] = np.minimum(strides, kernel).tolist()
    else:
        attributes["dilations"] = rng.integers(1, 3, rank).tolist()
    if auto_pad == "NOTSET":
        attributes["pads"] = rng.integers(0, np.tile(kernel, 2)).tolist()
    return rng.integers(5, 10, rank).tolist(), kernel.tolist(), attributes


@pytest.mark.parametrize("rank", [1, 2, 3])
def test_conv(rank, rng, normal, tmp_path):
    cases = []
    for _ in range(40):
        sides, kernel, attributes = random_window(rng, rank)
        batch, groups, channels, filters = rng.integers(1, [3, 4, 6, 6]).tolist()
        bias = [normal(groups * filters)] * rng.integers(2)
        x, weights = normal(batch, groups * channels, *sides), normal(groups * filters, channels, *kernel)
        cases.append(layer("Conv", x, weights, *bias, group=groups, **attributes))
    check_products(cases, tmp_path)


@pytest.mark.parametrize("rank", [1, 2, 3])
def test_conv_transpose(rank, rng, normal, tmp_path):
    cases = []
    for _ in range(40):
        sides, kernel, attributes = random_window(rng, rank)
        strides = np.array(attributes["strides"])
        if rng.random() < 0.3:
            attributes["output_shape"] = ((np.array(sides) - 1) * strides + kernel - rng.integers(0, 3, rank)).tolist()
        elif attributes["auto_pad"] == "NOTSET":
            attributes["output_padding"] = rng.integers(0, strides).tolist()
        batch, groups, channels, filters = rng.integers(1, [3, 4, 6, 6]).tolist()
        bias = [normal(groups * filters)] * rng.integers(2)
        x, weights = normal(batch, groups * channels, *sides), normal(groups * channels, filters, *kernel)
        cases.append(layer("ConvTranspose", x, weights, *bias, group=groups, **attributes))
    check_products(cases, tmp_path)


@pytest.mark.parametrize("rank", [1, 2, 3])
def test_depthwise_conv(rank, rng, normal, tmp_path):
    cases = []
    for _ in range(15):
        sides, kernel, attributes = random_window(rng, rank)
        groups, multiplier = int(rng.integers(2, 40)), int(rng.choice([1, 1, 1, 2, 3, 8]))
        x, weights = normal(2, groups, *sides), normal(groups * multiplier, 1, *kernel)
        cases.append(layer("Conv", x, weights, normal(groups * multiplier), group=groups, **attributes))
    check_products(cases, tmp_path)


def test_conv_at_the_edges(normal, tmp_path):
    x, weights, bias = normal(1, 2, 6, 7), normal(3, 2, 3, 2), normal(3)
    dilated = layer("Conv", x, weights, dilations=[2, 3], pads=[2, 2, 2, 1])
    cases = [
        Layer("Conv", [x, weights], dilated.want, {"dilations": [2, 3], "auto_pad": "SAME_LOWER"}),
        Layer("Conv", [zeros(0, 2, 6, 7), weights], zeros(0, 3, 4, 6)),
        Layer("Conv", [zeros(1, 0, 2), zeros(3, 0, 2), bias], bias.reshape(1, 3, 1)),
        layer("Conv", x, weights, bias, pads=[4, 0, 0, 5]),
        layer("Conv", normal(1, 17, 9, 8), normal(20, 17, 3, 2), pads=[4, 1, 0, 3], dilations=[1, 2]),
        layer("Conv", normal(2, 6, 5, 5), normal(4, 3, 1, 1), normal(4), group=2),
        layer("Conv", normal(2, 4, 30, 30), normal(140, 4, 3, 3), normal(140), kernel_shape=[3, 3]),
    ]
    check_products(cases, tmp_path)


@pytest.mark.parametrize("rank", [1, 2, 3])
def test_pools(rank, rng, normal, tmp_path):
    cases = []
    for _ in range(40):
        sides, kernel, attributes = random_window(rng, rank)
        batch, channels, ceil_mode, counts_padding = rng.integers([1, 1, 0, 0], [3, 6, 2, 2]).tolist()
        attributes |= {"kernel_shape": kernel, "ceil_mode": ceil_mode}
        if ceil_mode and counts_padding:  # With dilations too, an average is ambiguous, and refused.
            attributes.pop("dilations", None)
        x = normal(batch, channels, *sides)
        cases += [
            layer("MaxPool", x, **attributes),
            layer("AveragePool", x, count_include_pad=counts_padding, **attributes),
            layer("GlobalMaxPool", x),
            layer("GlobalAveragePool", x),
        ]
    check(cases, tmp_path)


@pytest.mark.parametrize("dtype", [np.int8, np.uint8])
def test_max_pool_of_codes_ignores_padding(dtype, tmp_path):
    x = np.array([[[-100, -90, -128, 5]]]).astype(dtype)
    want = np.array([[[x[0, 0, max(i - 1, 0) : i + 1].max() for i in range(5)]]])
    check([Case("MaxPool", [x], want, {"kernel_shape": [2], "pads": [1, 1]})], tmp_path)


@pytest.mark.parametrize("op", ["Softmax", "LogSoftmax", "Hardmax"])
def test_softmax_and_its_kin(op, normal, tmp_path):
    cases = [Layer(op, [zeros(2, 0, 3)], zeros(2, 0, 3), {"axis": axis}) for axis in range(3)]
    for shape in [(1,), (19,), (3, 1, 33), (40, 130, 5)]:
        cases += [layer(op, normal(*shape) * 4 + 500, axis=axis) for axis in range(-1, len(shape))]
    check([*cases, layer(op, zeros(2, 9))], tmp_path)


def test_gelu(normal, tmp_path):
    inputs = [normal(), normal(0), normal(3, 7), normal(20000) * 3, normal(9) * 1e15]
    check([layer("Gelu", x, approximate=way) for x in inputs for way in ["none", "tanh"]], tmp_path)


def test_softmaxes_and_gelu_in_float64(rng, tmp_path):
    x = rng.normal(0, 2, (3, 5, 4))
    tanh = np.tanh((2 / np.pi) ** 0.5 * (x + 0.044715 * x**3))
    cases = [
        Case("Gelu", [x], x / 2 * (1 + np.vectorize(math.erf)(x / 2**0.5)), ulps=16, floor=1),
        Case("Gelu", [x], x / 2 * (1 + tanh), {"approximate": "tanh"}, ulps=16, floor=1),
    ]
    for axis in [1, 2]:
        shares = np.exp(x) / np.exp(x).sum(axis, keepdims=True)
        wants = {"Softmax": shares, "LogSoftmax": np.log(shares), "Hardmax": 1.0 * (x == x.max(axis, keepdims=True))}
        cases += [Case(op, [x], want, {"axis": axis}, ulps=16, floor=1) for op, want in wants.items()]
    check(cases, tmp_path)


def foreign_cases(normal):
    x, image, filters = normal(2, 3, 20), normal(2, 4, 5, 5), normal(6, 4, 2, 2)
    yield from [("Gelu", [x], {}), ("FastGelu", [x], {}), ("QuickGelu", [x], {}), ("QuickGelu", [x], {"alpha": -1.0})]
    yield from [(op, [x, normal(20)], {}) for op in ["FastGelu", "BiasGelu"]]
    for flip_a, flip_b, batch in itertools.product([0, 1], [0, 1], [(), (2,)]):
        a, b = normal(2, 4, 3) if flip_a else normal(2, 3, 4), normal(*batch, *((5, 4) if flip_b else (4, 5)))
        yield "FusedMatMul", [a, b], {"transA": flip_a, "transB": flip_b, "alpha": 0.3}
    activations = {"Relu": [], "Tanh": [], "Sigmoid": [], "LeakyRelu": [0.2], "HardSigmoid": [0.1, 0.4]}
    for name, values in activations.items():
        named = dict(zip(["activation_alpha", "activation_beta"], values, strict=False))
        yield "FusedGemm", [x[0], normal(5, 20), normal(5)], {"transB": 1, "activation": name, **named}
    for name, values in (activations | {"Clip": [-1.0, 2.0]}).items():
        attributes = {"activation": name} | ({"activation_params": values} if values else {})
        yield "FusedConv", [image, filters], attributes
        yield "FusedConv", [image, filters, normal(6), normal(2, 6, 4, 4)], attributes


@pytest.mark.parametrize("options", [[], ["--no-fusion"]])
def test_fused_operators_of_onnx_runtime(options, normal, tmp_path):
    nodes, feed, weights = [], {}, {}
    for number, (op, inputs, attributes) in enumerate(foreign_cases(normal)):
        names = [f"in{number}_{slot}" for slot in range(len(inputs))]
        for slot, name in enumerate(names):
            (weights if slot in (1, 2) else feed)[name] = inputs[slot]
        nodes.append(helper.make_node(op, names, [f"out{number}"], domain="com.microsoft", **attributes))
    model = make_model(nodes, ports_of(feed), {node.output[0]: (np.float32, None) for node in nodes}, weights)
    model.opset_import.append(helper.make_opsetid("com.microsoft", 1))
    outputs = run_quantd(model, feed, tmp_path, *options)
    for node, want, got in zip(nodes, run_ort(model, feed, optimize=False), outputs, strict=True):
        assert sqnr_db(want, got) >= LEAST_DB, node


def test_layer_normalization(normal, tmp_path):
    cases = [Layer("LayerNormalization", [zeros(2, 0), zeros(1)], zeros(2, 0))]
    for shape in [(9,), (2, 3, 17), (70, 300)]:
        for axis in range(-1, len(shape)):
            x, gains, biases = normal(*shape) + 3, normal(*shape[axis:]), normal(*shape[axis:])
            cases.append(layer("LayerNormalization", x, gains, axis=axis, epsilon=0.1))
            cases.append(layer("LayerNormalization", x, gains, biases, results=3, axis=axis))
    check(cases, tmp_path)


def test_layer_normalization_broadcasts(normal, tmp_path):
    x = normal(3, 3, 3)
    plain = (x - x.mean((1, 2), keepdims=True)) / np.sqrt(x.var((1, 2), keepdims=True) + np.float32(1e-5))
    shapes = [(), (3,), (3, 1), (3, 3), (3, 1, 1), (3, 1, 3), (1, 3, 3), (3, 3, 3)]
    pairs = [(normal(*gains), normal(*biases)) for gains, biases in itertools.product(shapes, shapes)]
    check([Layer("LayerNormalization", [x, g, b], plain * g + b, {"axis": 1}) for g, b in pairs], tmp_path)


def test_batch_normalization(normal, tmp_path):
    cases = []
    for shape in [(4, 3), (2, 1, 5), (2, 5, 70, 70), (1, 2, 3, 2, 2)]:
        gains, biases, means, deviations = normal(4, shape[1])
        cases.append(layer("BatchNormalization", normal(*shape), gains, biases, means, deviations**2, epsilon=0.01))
    check(cases, tmp_path)


IMAGE = zeros(1, 4, 5, 5)
FILTERS = zeros(2, 4, 3, 3)


@pytest.mark.parametrize(
    ("op", "inputs", "attributes", "message"),
    [
        ("MatMul", [zeros(2, 3), zeros(2, 3)], {}, "cannot be multiplied"),
        ("MatMul", [zeros(), zeros(1)], {}, "cannot be multiplied"),
        ("MatMul", [zeros(2, 1, 1), zeros(3, 1, 1)], {}, "do not broadcast"),
        ("MatMul", [zeros(1, dtype=np.int8)] * 2, {}, "products of int8"),
        ("MatMul", [zeros(1), zeros(1, dtype=np.float64)], {}, "float64"),
        ("Gemm", [zeros(1, 1, dtype=np.int32)] * 2, {"alpha": 0.5}, "whole numbers"),
        ("ConvTranspose", [IMAGE, FILTERS], {}, "has 4 channels"),
        ("ConvTranspose", [IMAGE, zeros(4, 2, 3, 3), zeros(4)], {}, "bias has 4 values"),
        ("ConvTranspose", [IMAGE, zeros(4, 2, 3, 3)], {"pads": [4, 0, 3, 0]}, "leave nothing"),
        ("ConvTranspose", [IMAGE, zeros(4, 2, 3, 3)], {"output_shape": [7, -1]}, "'output_shape' has the value -1"),
        ("ConvTranspose", [IMAGE, zeros(4, 2, 3, 3)], {"output_padding": [1]}, "'output_padding' has 1 values"),
        ("Gemm", [zeros(2, 2), zeros(2)], {"transB": 1}, "must be a matrix"),
        ("Gemm", [zeros(), zeros(2, 2)], {}, "cannot be multiplied"),
        ("Gemm", [zeros(1, 2), zeros(2, 2), zeros(2, 2)], {}, "C has shape [2, 2]"),
        ("Conv", [IMAGE, zeros(2, 3, 3, 3)], {}, "has 4 channels"),
        ("Conv", [IMAGE, zeros()], {}, "need at least 3"),
        ("Conv", [zeros(4), FILTERS], {}, "has 1 axes"),
        ("Conv", [IMAGE, FILTERS, zeros(3)], {}, "bias has 3 values"),
        ("Conv", [IMAGE, FILTERS], {"group": 0}, "0 groups"),
        ("Conv", [IMAGE, FILTERS], {"strides": [1, 0]}, "'strides' has the value 0"),
        ("Conv", [IMAGE, FILTERS], {"pads": [1, 1]}, "'pads' has 2 values"),
        ("Conv", [IMAGE, FILTERS], {"dilations": [3, 3]}, "too small"),
        ("Conv", [IMAGE, FILTERS], {"kernel_shape": [3, 2]}, "'kernel_shape'"),
        ("MaxPool", [IMAGE], {}, "'kernel_shape' is missing"),
        ("MaxPool", [IMAGE], {"kernel_shape": [2, 2], "auto_pad": "SAME"}, "'auto_pad'"),
        ("GlobalAveragePool", [zeros(2, 2)], {}, "at least 3"),
        ("Softmax", [zeros()], {}, "out of range"),
        ("Gelu", [zeros(1)], {"approximate": "fast"}, "'fast'"),
        ("LayerNormalization", [zeros(2, 3), zeros(2)], {}, "does not broadcast"),
        ("BatchNormalization", [IMAGE, *[zeros(3)] * 4], {}, "3 values for 4 channels"),
    ],
)
def test_refusals(op, inputs, attributes, message, tmp_path):
    check_refusal(Case(op, inputs, zeros(), attributes), message, tmp_path)


@pytest.mark.parametrize(
    ("op", "inputs", "attributes", "message"),
    [
        ("FusedMatMul", [zeros(2, 2, 2)] * 2, {"transBatchA": 1}, "'transBatchA'"),
        ("FusedGemm", [zeros(2, 2)] * 2, {"activation": "Selu"}, "Selu is not supported"),
        ("FusedConv", [IMAGE, FILTERS], {"activation": "Clip", "activation_params": [1.0]}, "needs 2"),
        ("FusedConv", [IMAGE, FILTERS, zeros(2), zeros(2, 3, 3)], {}, "shape of the output"),
        ("BiasGelu", [zeros(2, 3), zeros(2)], {}, "not the last axis"),
    ],
)
def test_refusals_of_foreign_operators(op, inputs, attributes, message, tmp_path):
    feed = {f"in{slot}": array for slot, array in enumerate(inputs)}
    node = helper.make_node(op, list(feed), ["y"], domain="com.microsoft", **attributes)
    model = make_model([node], ports_of(feed), {"y": (np.float32, None)})
    model.opset_import.append(helper.make_opsetid("com.microsoft", 1))
    onnx.save(model, tmp_path / "bad.onnx")
    np.savez(tmp_path / "in.npz", **feed)
    done = quantd("run", tmp_path / "bad.onnx", "--inputs", tmp_path / "in.npz", "-o", tmp_path / "out.npz", status=1)
    assert message in done.stderr
