"""Rounding weights against their inputs, and correcting biases."""

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

from quantizing import Net, quantize, residual_network, run_job
from support import run_ort

PLAIN = ["compensation", "bias-correction"]
REWRITES = ["smoothing", "equalising"]


def rounded(folder, model, data, skip=(), **config):
    return quantize(folder, model, data, data, precision="int8", skip=[*REWRITES, *skip], **config)


def with_float_activations(result):
    model = onnx.ModelProto()
    model.CopyFrom(result.model)
    codes = {node.output[0] for node in model.graph.node if node.op_type == "QuantizeLinear"}
    for node in model.graph.node:
        if node.output[0] in codes or node.input[0] in codes:
            node.CopyFrom(helper.make_node("Identity", node.input[:1], node.output))
    return model


def errors(result, feed):
    """Those that the weights and biases cause."""
    return run_ort(with_float_activations(result), feed, optimize=False)[0] - run_ort(result.source, feed)[0]


def error_ratio(folder, model, data, unseen):
    """The squared error that the weights cause on unseen data, over that of rounding to the nearest."""
    results = [rounded(folder, model, data, skip) for skip in (["bias-correction"], PLAIN)]
    compensated, nearest = (np.square(errors(result, unseen)).mean() for result in results)
    return compensated / nearest


def split(values, count):
    return {"x": values[:count]}, {"x": values[count:]}


def correlated_rows(net, *shape):
    return net.normal(*shape[:-1], 16) @ net.normal(16, shape[-1], scale=0.25) + net.normal(*shape, scale=0.1)


def smooth_images(net, *shape):
    """Neighbours are alike along the last axis alone, and channels in twos, so a wrong layout would show."""
    walks = np.cumsum(net.normal(*shape, scale=0.1), -1) + net.normal(*shape[:-1], 1)
    walks[:, 1::2] += 2 * walks[:, 0:-1:2]
    return walks


@pytest.mark.parametrize(("width", "columns"), [(96, 200), (1201, 24)])
def test_a_dense_layer_gains_on_correlated_inputs(tmp_path, width, columns):
    net = Net()
    data, unseen = split(correlated_rows(net, 48, 64, width), 32)
    model = net.model(data, net.op("MatMul", "x", net.normal(width, columns)))
    assert error_ratio(tmp_path, model, data, unseen) < 0.3


@pytest.mark.parametrize(
    ("channels", "kernel", "attributes"),
    [
        (3, [3, 5], {"strides": [2, 1], "pads": [1, 2, 1, 2]}),
        (70, [3, 3], {"auto_pad": "SAME_UPPER"}),
        (12, [3, 3], {"group": 2, "dilations": [1, 2]}),
        (12, [5, 5], {"group": 12}),
        (6, [7], {}),
    ],
)
def test_a_convolution_gains_on_smooth_images(tmp_path, channels, kernel, attributes):
    net = Net()
    data, unseen = split(smooth_images(net, 48, channels, *[20] * len(kernel)), 32)
    weights = net.normal(24, channels // attributes.get("group", 1), *kernel)
    model = net.model(data, net.op("Conv", "x", weights, **attributes))
    assert error_ratio(tmp_path, model, data, unseen) < 0.6


@pytest.mark.parametrize("rows", [1, 8, 64])
def test_chance_correlations_in_few_samples_do_no_harm(tmp_path, rows):
    net = Net()
    data, unseen = split(net.normal(16 + 512 // rows, rows, 256), 16)
    model = net.model(data, net.op("MatMul", "x", net.normal(256, 128)))
    assert error_ratio(tmp_path, model, data, unseen) < 1.02


def test_few_samples_still_show_strong_correlations(tmp_path):
    net = Net()
    data, unseen = split(correlated_rows(net, 256, 256), 16)
    model = net.model(data, net.op("MatMul", "x", net.normal(256, 64)))
    assert error_ratio(tmp_path, model, data, unseen) < 0.9


def test_layers_that_read_one_tensor_both_gain(tmp_path):
    net = Net()
    data, unseen = split(correlated_rows(net, 48, 32, 64), 32)
    products = [net.op("MatMul", "x", net.normal(64, 32)) for _ in range(2)]
    assert error_ratio(tmp_path, net.model(data, net.op("Mul", *products)), data, unseen) < 0.4


@pytest.mark.parametrize("channels", [3, 8, 67])
def test_pairs_stay_safe_when_all_are_at_the_limit(tmp_path, channels):
    net = Net()
    data = {"x": smooth_images(net, 16, channels, 12, 12)}
    weights = np.sign(net.normal(40, 1, 1, 1)) * (1 + net.normal(40, channels, 3, 3, scale=0.002))
    codes = rounded(tmp_path, net.model(data, net.op("Conv", "x", weights)), data).weights["w0_codes"]
    by_tap = codes.astype(int).transpose(0, 2, 3, 1).reshape(40, 9, channels)
    for runs in (by_tap, by_tap.reshape(40, -1)):
        assert np.abs(runs[..., 0:-1:2] + runs[..., 1::2]).max() == 128


def test_dead_and_constant_channels_may_wake(tmp_path):
    net = Net()
    data, unseen = split(correlated_rows(net, 48, 32, 64), 32)
    data["x"][..., :4] = 0
    data["x"][..., 4:8] = 1
    model = net.model(data, net.op("MatMul", "x", net.normal(64, 64)))
    assert error_ratio(tmp_path, model, data, unseen) < 1


@pytest.mark.parametrize("value", [0, np.nan, 1e30])
def test_inputs_that_teach_nothing_give_the_nearest_codes(tmp_path, value):
    net = Net()
    data = {"x": np.full((8, 4, 32), value, np.float32)}
    model = net.model(data, net.op("MatMul", "x", net.normal(32, 16)))
    compensated, nearest = (rounded(tmp_path, model, data, skip).weights["w0_codes"] for skip in ([], PLAIN))
    np.testing.assert_array_equal(compensated, nearest)


def test_a_few_values_that_are_not_finite_do_not_spoil_the_gain(tmp_path):
    net = Net()
    data, unseen = split(correlated_rows(net, 48, 16, 64), 32)
    data["x"][3, 5, :3] = np.nan, np.inf, -np.inf
    model = net.model(data, net.op("MatMul", "x", net.normal(64, 64)))
    assert error_ratio(tmp_path, model, data, unseen) < 0.4


def test_windows_too_large_to_afford_get_the_nearest_codes(tmp_path):
    net = Net()
    data = {"x": smooth_images(net, 4, 16, 26, 26)}
    model = net.model(data, net.op("Conv", "x", net.normal(16, 1, 25, 25), group=16))
    compensated, nearest = (rounded(tmp_path, model, data, skip).weights["w0_codes"] for skip in ([], PLAIN))
    np.testing.assert_array_equal(compensated, nearest)


def test_the_bytes_do_not_depend_on_the_threads(tmp_path):
    net = Net()
    data = {"x": smooth_images(net, 12, 140, 8, 8)}
    model = net.model(data, net.conv(net.conv("x", 140, 300), 300, 300, group=300))
    results = set()
    for threads in ("1", "2", "5"):
        run_job(tmp_path, model, data, precision="int8", options=["--threads", threads])
        results.add((tmp_path / "result.onnx").read_bytes())
    assert len(results) == 1


@pytest.mark.parametrize("skip", [[], ["compensation"]])
def test_a_corrected_bias_keeps_each_outputs_mean(tmp_path, skip):
    net = Net()
    data, unseen = split(net.normal(1, 32, 1, 1, scale=3) + net.normal(48, 32, 12, 12, scale=0.3), 32)
    model = net.model(data, net.op("Conv", "x", net.normal(32, 1, 3, 3), net.normal(32), group=32))
    results = [rounded(tmp_path, model, data, [*skip, *more]) for more in ([], ["bias-correction"])]
    corrected, plain = (np.square(errors(result, unseen).mean((0, 2, 3))).mean() for result in results)
    assert corrected < plain / 10


def test_only_quantized_layers_get_another_bias(tmp_path):
    model, data = residual_network()
    rules = [{"match": "widen", "precision": "keep"}, {"match": "narrow", "precision": "w8"}]
    result = rounded(tmp_path, model, data, layers=rules)
    source = {tensor.name: numpy_helper.to_array(tensor) for tensor in model.graph.initializer}
    biases = {node.name: node.input[2] for node in model.graph.node if node.op_type == "Conv"}
    np.testing.assert_array_equal(result.weights[biases["widen"]], source[biases["widen"]])
    change = result.weights[biases["narrow"] + "_corrected"] - source[biases["narrow"]]
    assert 0 < np.abs(change).max() < 0.01
