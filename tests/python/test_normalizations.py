"""The normalisations and the losses, against their formulas in float64 and against ONNX Runtime."""

import numpy as np
import pytest

from operator_cases import FLOATS, random_shape
from oracle_cases import MICROSOFT, Node, check_against, check_refused, floats, maybe, on_ort, on_reference

TOLERANCES = {np.float16: 2e-3, np.float32: 2e-5, np.float64: 1e-11}
EPSILON = 2.0**-10

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")  # NumPy's, on the means of empty slices.


def per_channel(array, x):
    return array.reshape(array.shape + (1,) * (x.ndim - 2))


def layer(x, gain, bias=0, axis=-1):
    axes = tuple(range(axis % x.ndim, x.ndim))
    mean, factor = x.mean(axes, keepdims=True), 1 / np.sqrt(x.var(axes, keepdims=True) + EPSILON)
    return [(x - mean) * factor * gain + bias, mean, factor]


def rms(x, gain, axis):
    return [x / np.sqrt(np.square(x).mean(tuple(range(axis % x.ndim, x.ndim)), keepdims=True) + EPSILON) * gain]


def group(x, gain, bias, num_groups=None):
    if x.size == 0:
        return [x]
    standard = layer(x.reshape(len(x), num_groups or x.shape[1], -1), 1)[0].reshape(x.shape)
    return [standard * per_channel(gain, x) + per_channel(bias, x)]


def mean_variance(x, axes):
    return [(x - x.mean(tuple(axes), keepdims=True)) / (x.std(tuple(axes), keepdims=True) + EPSILON)]


def lp(x, axis, p):
    norm = (np.abs(x) ** p).sum(axis, keepdims=True) ** (1 / p)
    return [x / np.where(norm == 0, 1, norm)]


def batch(x, gain, bias, *statistics, training_mode):
    axes = (0, *range(2, x.ndim))
    mean, variance = (x.mean(axes), x.var(axes)) if training_mode else statistics
    y = (x - per_channel(mean, x)) * per_channel(gain / np.sqrt(variance + EPSILON), x) + per_channel(bias, x)
    momentum = float(np.float32(0.9))
    return [y, *(old * momentum + new * (1 - momentum) for old, new in zip(statistics, [mean, variance], strict=True))]


FORMULAS = {
    "LayerNormalization": layer,
    "RMSNormalization": rms,
    "GroupNormalization": group,
    "InstanceNormalization": group,
    "MeanVarianceNormalization": mean_variance,
    "LpNormalization": lp,
    "BatchNormalization": batch,
}


def by_formula(node):
    attributes = {name: value for name, value in node.attributes.items() if name != "epsilon"}
    results = FORMULAS[node.op](*(array.astype(np.float64) for array in node.inputs), **attributes)
    dtypes = [node.inputs[0].dtype] + [np.float32 if node.op == "LayerNormalization" else node.inputs[0].dtype] * 2
    return [y.astype(dtype) for y, dtype, wanted in zip(results, dtypes, node.outputs, strict=False) if wanted]


def random_normalizations(rng, dtype, shape):
    def array(*dims):
        return rng.normal(0.5, 1, dims).astype(dtype)

    def broadcastable():
        return array(*(size if rng.random() < 0.7 else 1 for size in shape[rng.integers(len(shape) + 1) :]))

    def node(op, inputs, outputs=(True,), **attributes):
        return Node(op, inputs, list(outputs), attributes | ({} if op == "LpNormalization" else {"epsilon": EPSILON}))

    x, channels = array(*shape), shape[1]
    axis = int(rng.integers(-len(shape), len(shape)))
    axes = [int(axis) for axis in rng.permutation(len(shape))[: rng.integers(1, len(shape) + 1)]]
    groups = int(rng.choice([n for n in range(1, 18) if channels % n == 0]))
    affine = [x, array(channels), array(channels)]
    statistics = [array(channels), np.abs(array(channels)) + dtype(0.1)]
    stashed = [True, *(rng.random(2) < (0 if dtype == np.float64 else 0.5))]
    return [
        node("LayerNormalization", [x, broadcastable(), broadcastable()][: rng.integers(2, 4)], stashed, axis=axis),
        node("LayerNormalization", [x, array(*shape[axis:]), array(*shape[axis:])], stashed, axis=axis),
        node("RMSNormalization", [x, broadcastable()], axis=axis),
        node("InstanceNormalization", affine),
        node("GroupNormalization", affine, num_groups=groups),
        node("MeanVarianceNormalization", [x], axes=axes),
        node("LpNormalization", [x * (x > 0)], axis=axis, p=int(rng.integers(1, 3))),
        node("BatchNormalization", affine + statistics, training_mode=0),
        node("BatchNormalization", affine + statistics, [True] * 3, training_mode=1),
    ]


@pytest.mark.parametrize("dtype", FLOATS)
def test_random_normalizations_match_their_formulas(dtype, tmp_path):
    rng = np.random.default_rng(1)
    shapes = [random_shape(rng, rng.integers(2, 6)) for _ in range(40)] + [(3, 6, 1100), (40, 4, 1)]
    nodes = [node for shape in shapes for node in random_normalizations(rng, dtype, shape)]
    check_against(by_formula, nodes, tmp_path, TOLERANCES[dtype])


def test_a_large_mean_does_not_hide_a_small_variance(tmp_path):
    x = floats(np.random.default_rng(2), 2, 3, 5000).astype(np.float64) + 1e7
    node = Node("InstanceNormalization", [x, np.ones(3), np.zeros(3)], attributes={"epsilon": EPSILON})
    check_against(by_formula, [node], tmp_path, 1e-7)


def test_lp_norms_survive_the_ends_of_the_range(tmp_path):
    sizes = [np.float32(8e37), np.float32(2.0**-140), np.float64(1e300), np.float64(1e-300)]
    nodes = [Node("LpNormalization", [np.array([3, -4], size.dtype) * size]) for size in sizes]
    check_against(lambda node: [np.array([0.6, -0.8], node.inputs[0].dtype)], nodes, tmp_path)


def test_rms_normalization_takes_the_type_of_its_scale(tmp_path):
    x = floats(np.random.default_rng(3), 3, 8)
    node = Node("RMSNormalization", [x, np.ones(8, np.float16)], attributes={"epsilon": EPSILON})
    check_against(lambda _: [rms(x, 1, -1)[0].astype(np.float16)], [node], tmp_path, 1e-3)


def test_local_response_normalization(tmp_path):
    def formula(node):
        x, size = node.inputs[0], node.attributes["size"]
        near = [x[:, max(0, c - (size - 1) // 2) : c + size // 2 + 1] for c in range(x.shape[1])]
        sums = np.stack([np.square(channels).sum(1) for channels in near], 1)
        return [x / (2 + 0.5 / size * sums) ** node.attributes["beta"]]

    rng = np.random.default_rng(4)
    nodes = [
        Node("LRN", [floats(rng, *shape)], attributes={"size": size, "alpha": 0.5, "beta": beta, "bias": 2.0})
        for shape in [(2, 7, 3, 5), (3, 4), (1, 1, 9), (0, 3, 2)]
        for size in [1, 2, 5, 2**62]
        for beta in [0.75, 0.4]
    ]
    check_against(formula, nodes, tmp_path)


@pytest.mark.parametrize("op", ["NegativeLogLikelihoodLoss", "SoftmaxCrossEntropyLoss"])
def test_losses_match_the_reference(op, tmp_path):
    rng = np.random.default_rng(5)
    nodes = []
    for reduction in ["none", "sum", "mean"] * 10:
        places, classes = rng.integers(2, 5, rng.integers(1, 4)), int(rng.integers(1, 9))
        labels = rng.integers(0, classes, places).astype(rng.choice([np.int32, np.int64]))
        attributes = {"reduction": reduction}
        if rng.random() < 0.5:
            labels.flat[0] = attributes["ignore_index"] = -100
        inputs = [floats(rng, places[0], classes, *places[1:]), labels, maybe(rng, np.abs(floats(rng, classes)))]
        nodes.append(Node(op, inputs, [True] * (1 if op[0] == "N" else rng.integers(1, 3)), attributes))
    check_against(on_reference, nodes, tmp_path)


def quantized(embedding):
    """The inputs of QEmbedLayerNormalization, with another scale and zero point for each weight."""
    codes, scales, zero_points = [None] * 5, [None] * 5, [None] * 5
    for i, weight in enumerate(embedding[2:7]):
        if weight is not None:
            scales[i], zero_points[i] = np.array(0.03 + i / 100, np.float32), np.array(120 + i, np.uint8)
            codes[i] = np.clip(weight / scales[i] + zero_points[i], 0, 255).astype(np.uint8)
    return [*embedding[:2], *codes, embedding[7], *scales, *zero_points]


def test_fused_normalizations_match_onnx_runtime(tmp_path):
    rng = np.random.default_rng(6)
    nodes = []
    for _ in range(20):
        rows, tokens, width = int(rng.integers(1, 4)), int(rng.integers(1, 9)), int(rng.choice([8, 37, 700]))
        x, gain, beta, bias = floats(rng, rows, tokens, width), *floats(rng, 3, width)
        skip = floats(rng, *[(rows,), (1,), ()][rng.integers(3)], tokens, width)
        outputs = [True, False, False, rng.random() < 0.5]
        ids = rng.integers(0, 9, (3, rows, tokens)).astype(np.int32)
        tables = floats(rng, 3, 9, width)
        segment_ids, segments = (ids[1], tables[2]) if rng.random() < 0.5 else (None, None)
        mask = (np.arange(tokens) < rng.integers(0, tokens + 1, (rows, 1))).astype(np.int32)
        positions = maybe(rng, ids[2, : rng.choice([1, rows])])
        embedding = [ids[0], segment_ids, *tables[:2], segments, gain, beta, maybe(rng, mask), positions]
        nodes += [
            Node("SkipLayerNormalization", [x, skip, gain, maybe(rng, beta), maybe(rng, bias)], outputs, {}, MICROSOFT),
            Node("SkipSimplifiedLayerNormalization", [x, skip, gain, maybe(rng, bias)], outputs, {}, MICROSOFT),
            Node("EmbedLayerNormalization", embedding, [True] * rng.integers(2, 4), {"epsilon": 0.1}, MICROSOFT),
            Node("QEmbedLayerNormalization", quantized(embedding), [True] * 2, {"epsilon": 0.1}, MICROSOFT),
            Node("SimplifiedLayerNormalization", [x, gain], attributes={"axis": -1, "epsilon": 0.1}),
        ]
    check_against(on_ort, nodes, tmp_path)


X, THREE = np.ones((2, 3, 3), np.float32), np.ones(3, np.float32)
IDS = np.array([[0, 1, 2, 3]], np.int32)


@pytest.mark.parametrize(
    ("node", "message"),
    [
        (Node("LayerNormalization", [X[..., :1], THREE]), "does not broadcast"),
        (Node("LayerNormalization", [X, THREE], attributes={"stash_type": 7}), "'stash_type' is int64"),
        (Node("RMSNormalization", [X.astype(np.int32), THREE]), "int32"),
        (Node("InstanceNormalization", [X, THREE[:2], THREE]), "must have [3]"),
        (Node("GroupNormalization", [X, THREE, THREE], attributes={"num_groups": 2}), "2 equal groups"),
        (Node("GroupNormalization", [X, THREE, THREE], attributes={"num_groups": 0}), "'num_groups'"),
        (Node("MeanVarianceNormalization", [X]), "axis 3"),
        (Node("LpNormalization", [X], attributes={"p": 3}), "'p' is 3"),
        (Node("BatchNormalization", [X] + [THREE] * 4, [True] * 3), "'training_mode'"),
        (Node("LRN", [X], attributes={"size": 0}), "'size' is 0"),
        (Node("NegativeLogLikelihoodLoss", [X[0], IDS[0, 1:]]), "label 3"),
        (Node("SoftmaxCrossEntropyLoss", [X[0], IDS[0, :3]], attributes={"reduction": "max"}), "'max'"),
        (Node("SkipLayerNormalization", [X, X[:, :2], THREE], domain=MICROSOFT), "input 1"),
        (Node("EmbedLayerNormalization", [IDS, None, *X, None, THREE, THREE], domain=MICROSOFT), "index 3"),
        (Node("EmbedLayerNormalization", [0 * IDS, None, *X, None, THREE, THREE], domain=MICROSOFT), "of input 3"),
    ],
    ids=lambda value: getattr(value, "op", None),
)
def test_refusals(node, message, tmp_path):
    check_refused(node, message, tmp_path)
