"""LSTM, GRU, RNN and DynamicQuantizeLSTM, against ONNX Runtime."""

import numpy as np
import pytest

from oracle_cases import MICROSOFT, Node, check_against, check_refused, floats, maybe, on_ort

GATES = {"LSTM": 4, "GRU": 3, "RNN": 1}
FUNCTIONS = {"LSTM": 3, "GRU": 2, "RNN": 1}
COEFFICIENTS = {
    "Sigmoid": 0,
    "Tanh": 0,
    "Relu": 0,
    "Softsign": 0,
    "Softplus": 0,
    "LeakyRelu": 1,
    "ThresholdedRelu": 1,
    "Elu": 1,
    "Affine": 2,
    "ScaledTanh": 2,
    "HardSigmoid": 2,
}


def random_activations(rng, count):
    names = [str(name) for name in rng.choice(list(COEFFICIENTS), count)]
    attributes = {"activations": names}
    for attribute, least in [("activation_alpha", 1), ("activation_beta", 2)]:
        if values := [float(rng.uniform(0.1, 0.6)) for name in names if COEFFICIENTS[name] >= least]:
            attributes[attribute] = values
    return attributes


def random_layer(rng, op, size=None, plain=False):
    steps, batch, inputs = (int(n) for n in rng.integers(1, 6, 3))
    size = size or int(rng.choice([1, 3, 8, 21]))
    direction = str(rng.choice(["forward", "reverse", "bidirectional"]))
    ways = 2 if direction == "bidirectional" else 1
    width = GATES[op] * size
    arrays = [
        floats(rng, steps, batch, inputs),
        floats(rng, ways, width, inputs) / 3,
        floats(rng, ways, width, size) / (size + 2),
        maybe(rng, floats(rng, ways, 2 * width) / 3),
        None if plain else maybe(rng, rng.integers(0, steps + 1, batch).astype(np.int32)),
        maybe(rng, floats(rng, ways, batch, size)),
    ]
    attributes = {"hidden_size": size, "direction": direction}
    if op == "LSTM":
        arrays += [maybe(rng, floats(rng, ways, batch, size)), maybe(rng, floats(rng, ways, 3 * size) / 4)]
        attributes["input_forget"] = int(rng.random() < 0.3)
    if op == "GRU":
        attributes["linear_before_reset"] = int(rng.integers(2))
    if rng.random() < 0.3:
        attributes["clip"] = 0.7
    if not plain and rng.random() < 0.5:
        attributes |= random_activations(rng, ways * FUNCTIONS[op])
    wanted = rng.random(3 if op == "LSTM" else 2) < 0.7
    wanted[rng.integers(len(wanted))] = True
    return Node(op, arrays, list(wanted), attributes)


@pytest.mark.parametrize("op", GATES)
def test_random_layers_match_onnx_runtime(op, tmp_path):
    rng = np.random.default_rng(1)
    nodes = [random_layer(rng, op) for _ in range(120)] + [random_layer(rng, op, 300, plain=True) for _ in range(3)]
    check_against(on_ort, nodes, tmp_path, tolerance=1e-4)


@pytest.mark.parametrize("op", GATES)
def test_batch_first_layout_only_moves_axes(op, tmp_path):
    def swap_batch(node, layout):
        arrays = [a.swapaxes(0, 1) if a is not None and i in (0, 5, 6) else a for i, a in enumerate(node.inputs)]
        return Node(op, arrays, node.outputs, node.attributes | {"layout": layout})

    def oracle(node):
        return [y.transpose(2, 0, 1, 3) if y.ndim == 4 else y.swapaxes(0, 1) for y in on_ort(swap_batch(node, 0))]

    rng = np.random.default_rng(2)
    check_against(oracle, [swap_batch(random_layer(rng, op), 1) for _ in range(20)], tmp_path, tolerance=1e-4)


def test_empty_axes(tmp_path):
    def layer(steps, batch, inputs, size):
        shapes = [(steps, batch, inputs), (1, 4 * size, inputs), (1, 4 * size, size)]
        return Node("LSTM", [np.ones(shape, np.float32) for shape in shapes], [True] * 3)

    def all_zeros(node):
        steps, batch, _ = node.inputs[0].shape
        state = np.zeros((1, batch, node.inputs[2].shape[2]), np.float32)
        return [np.zeros((steps, *state.shape), np.float32), state, state]

    check_against(all_zeros, [layer(*sizes) for sizes in 2 - 2 * np.eye(4, dtype=int)], tmp_path)


def quantized(rng, node):
    """Weights keep to 7 bits, past which ONNX Runtime saturates on some CPUs."""
    arrays = list(node.inputs)
    dtype, per_gate = [np.int8, np.uint8][rng.integers(2)], rng.random() < 0.5
    for slot in (1, 2):
        weights = arrays[slot].swapaxes(1, 2)
        scale = np.abs(weights).max(1 if per_gate else (1, 2), keepdims=True) / 63
        zero_point = 0 if dtype == np.int8 else 64
        arrays[slot] = (np.rint(weights / scale) + zero_point).astype(dtype)
        scale = scale[:, 0] if per_gate else scale.ravel()
        arrays += [scale, np.full(scale.shape, zero_point, dtype)]
    return Node("DynamicQuantizeLSTM", arrays, node.outputs, node.attributes, MICROSOFT)


def test_dynamically_quantized_lstm_matches_onnx_runtime(tmp_path):
    rng = np.random.default_rng(3)
    nodes = [quantized(rng, random_layer(rng, "LSTM", plain=True)) for _ in range(40)]
    check_against(on_ort, nodes, tmp_path, tolerance=1e-3)


X, W, R = (np.ones(shape, np.float32) for shape in [(2, 1, 3), (1, 8, 3), (1, 8, 2)])


@pytest.mark.parametrize(
    ("inputs", "attributes", "message"),
    [
        ([X, W, R], {"direction": "sideways"}, "'direction' is 'sideways'"),
        ([X, W, R], {"activations": ["Tanh"]}, "'activations' has 1 names"),
        ([X, W, R], {"activations": ["Tanh", "Gelu", "Tanh"]}, "'Gelu'"),
        ([X, W, R], {"clip": -1.0}, "'clip'"),
        ([X, W, R], {"layout": 2}, "'layout'"),
        ([X, W, R], {"hidden_size": 3}, "'hidden_size' is 3"),
        ([X, W, R], {"direction": "bidirectional"}, "must have [2, 8, 3]"),
        ([X[..., :2], W, R], {}, "must have [2, 1, 3]"),
        ([X, W, R, None, np.array([3], np.int32)], {}, "has length 3"),
        ([X, W, R, None, np.array([-1], np.int32)], {}, "has length -1"),
        ([X, W, R, None, None, X], {}, "input 5"),
        ([array.astype(np.float64) for array in (X, W, R)], {}, "float64"),
    ],
)
def test_refusals(inputs, attributes, message, tmp_path):
    check_refused(Node("LSTM", inputs, [True], attributes), message, tmp_path)
