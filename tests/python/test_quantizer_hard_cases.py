"""Graphs and numbers on which quantizers tend to fail."""

import itertools

import numpy as np
import pytest
from onnx import helper, numpy_helper

from quantizing import Net, quantize, residual_network, transformer
from support import make_model

PRECISIONS = ["int8", "int8-dynamic", "w8"]


@pytest.mark.parametrize("opset", [7, 11, 13, 21])
def test_the_opset_is_raised_only_as_far_as_needed(tmp_path, opset):
    model, data = residual_network(opset=opset)
    result = quantize(tmp_path, model, data, precision="int8")
    assert result.model.opset_import[0].version == max(opset, 13)
    assert result.sqnr_db(data) > 30


def test_weights_in_disguise_are_found(tmp_path):
    net = Net()
    constant = net.op("Constant", value=numpy_helper.from_array(net.normal(64, 64)))
    widened = net.op("Cast", net.normal(64, 64).astype(np.float16), to=1)
    x = "x"
    for weights in (constant, widened, net.op("Transpose", net.op("Identity", net.normal(64, 64)))):
        x = net.op("MatMul", x, weights)
    data = {"x": net.normal(32, 64)}
    result = quantize(tmp_path, net.model(data, x), data, precision="int8")
    assert list(result.precisions.values()) == ["int8"] * 3
    assert result.sqnr_db(data) > 28


def test_batch_normalization_is_folded(tmp_path):
    net = Net()
    statistics = [net.normal(16), net.normal(16), net.normal(16), np.abs(net.normal(16)) + np.float32(0.1)]
    x = net.op("Relu", net.op("BatchNormalization", net.conv("x", 4, 16), *statistics))
    data = {"x": net.normal(16, 4, 8, 8)}
    result = quantize(tmp_path, net.model(data, net.conv(x, 16, 4)), data, precision="keep")
    assert "BatchNormalization" not in result.operators
    assert result.sqnr_db(data) > 100


def test_nodes_without_names_of_their_own_go_by_their_outputs(tmp_path):
    model, data = residual_network()
    for node in model.graph.node:
        node.name = "shared" if node.op_type == "Conv" else ""
    result = quantize(tmp_path, model, data, precision="int8", layers=[{"match": "narrow_out", "precision": "keep"}])
    assert result.precisions["narrow_out"] == "keep"
    assert result.precisions["head_out"] == "int8"


def test_new_names_avoid_the_sources(tmp_path):
    net = Net()
    product = net.op("MatMul", "x", net.weight(net.normal(32, 32), "b"))
    for name in ("b_codes", "b_scales", "x_scale", "x_zero_point"):
        product = net.op("Add", product, net.weight(net.normal(32), name))
    data = {"x": net.normal(32, 32)}
    assert quantize(tmp_path, net.model(data, product), data, precision="int8").sqnr_db(data) > 30


@pytest.mark.parametrize(("precision", "format_"), [*((each, "qdq") for each in PRECISIONS), ("int8", "qoperator")])
@pytest.mark.parametrize(
    ("transpose_a", "transpose_b", "alpha", "beta", "bias_shape"),
    [
        *((a, b, 1.0, 1.0, (24,)) for a, b in itertools.product((0, 1), repeat=2)),
        (0, 1, 0.5, 2.0, (24,)),
        (0, 0, -2.0, 1.0, ()),
        (1, 1, 1.0, 1.0, (1, 24)),
        (0, 1, 1.0, 1.0, (24, 1)),
        (0, 0, 1.0, 0.5, (24, 24)),
    ],
)
def test_every_form_of_gemm(tmp_path, precision, format_, transpose_a, transpose_b, alpha, beta, bias_shape):
    net = Net()
    # Square, so that a wrong axis would not be noticed but by its error.
    weights = net.normal(24, 24) * np.geomspace(0.2, 2, 24, dtype=np.float32)
    options = {"transA": transpose_a, "transB": transpose_b, "alpha": alpha, "beta": beta}
    y = net.op("Gemm", "x", weights, np.asarray(net.normal(*bias_shape, scale=3)), **options)
    z = net.op("MatMul", y, net.normal(24, 8))
    model = make_model(net.nodes, {"x": (np.float32, [24, 24])}, [z], net.weights)
    data = {"x": net.normal(24 * 12, 24)}
    result = quantize(tmp_path, model, data, precision=precision, format=format_)
    assert set(result.precisions.values()) == {precision}
    assert result.sqnr_db({"x": data["x"][:24]}) > 28


@pytest.mark.parametrize("precision", PRECISIONS)
def test_weights_on_the_left_and_in_stacks(tmp_path, precision):
    net = Net()
    y = net.op("MatMul", net.op("MatMul", net.normal(16, 16), "x"), net.normal(3, 32, 8))
    data = {"x": net.normal(16, 3, 16, 32)}
    result = quantize(tmp_path, net.model(data, y), data, precision=precision)
    assert list(result.precisions.values()) == ["w8", "w8"]
    assert result.sqnr_db(data) > 33


@pytest.mark.parametrize("groups", [2, 16])
def test_grouped_convolutions(tmp_path, groups):
    net = Net()
    x = net.op("Clip", net.conv("x", 16, 16, group=groups), np.float32(0), np.float32(6))
    data = {"x": net.normal(24, 16, 8, 8)}
    result = quantize(tmp_path, net.model(data, net.conv(x, 16, 8, size=1)), data, precision="int8")
    assert result.sqnr_db(data) > 30


@pytest.mark.parametrize("options", [{}, {"dilations": [1, 1]}, {"ceil_mode": 1, "count_include_pad": 1}])
def test_average_pooling_between_convolutions(tmp_path, options):
    net = Net()
    x = net.op("AveragePool", net.conv("x", 8, 8), kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4, **options)
    data = {"x": net.normal(24, 8, 8, 8)}
    model = net.model(data, net.conv(x, 8, 8), opset=19)
    assert quantize(tmp_path, model, data, precision="int8").sqnr_db(data) > 30


def test_a_nan_in_the_first_feed_does_not_hide_class_scores(tmp_path):
    net = Net()
    data = {"x": net.normal(16, 8)}
    data["x"][0, 0] = np.nan
    result = quantize(tmp_path, net.model(data, net.op("Softmax", net.dense("x", 8, 4))), data, precision="w8")
    (figures,) = result.report["fidelity"]["outputs"].values()
    assert figures["top1_agreement"] == 1
    assert 0 < figures["kl"] < 1e-3


def test_shared_weights_are_stored_once_for_inputs_of_different_sizes(tmp_path):
    net = Net()
    weights, bias = net.weight(net.normal(32, 32, 3, 3, scale=0.1)), net.weight(net.normal(32))
    outputs = [net.op("Conv", x, weights, bias) for x in ("x", net.op("Mul", "x", np.float32(10)))]
    data = {"x": net.normal(16, 32, 6, 6)}
    result = quantize(tmp_path, net.model(data, *outputs), data, precision="int8")
    assert result.ratio < 0.33
    assert result.sqnr_db(data) > 33


def test_an_output_is_never_rounded_even_if_a_layer_reads_it(tmp_path):
    net = Net()
    features = net.op("Relu", net.conv("x", 8, 8))
    data = {"x": net.normal(16, 8, 8, 8)}
    model = net.model(data, net.op("Flatten", features, name="flat"), net.conv(features, 8, 8))
    result = quantize(tmp_path, model, data, precision="int8")
    assert next(node for node in result.model.graph.node if node.name == "flat").input == [features]


def test_nothing_to_do_is_said_plainly(tmp_path):
    net = Net()
    data = {"x": net.normal(8, 4)}
    assert quantize(tmp_path, net.model(data, net.op("Relu", "x")), data).warns("nothing to quantize")

    model, data = transformer()
    again = quantize(tmp_path, quantize(tmp_path, model, data, precision="int8").model, data)
    assert again.warns("quantized already")
    assert again.report["layers"] == []


@pytest.mark.parametrize("precision", ["int8", "int8-dynamic"])
def test_the_largest_activations_against_the_largest_weights(tmp_path, precision):
    net = Net()
    data = {"x": net.random.integers(0, 2, (32, 64)).astype(np.float32)}
    model = net.model(data, net.op("MatMul", "x", np.tile(np.float32([1, -1]), (64, 8))))
    assert quantize(tmp_path, model, data, precision=precision).sqnr_db(data) > 35


def test_dead_filters_and_activations_get_usable_scales(tmp_path):
    net = Net()
    weights = net.normal(8, 4, 3, 3)
    weights[2] = 0
    alive = net.op("Conv", "x", weights, net.normal(8), pads=[1] * 4)
    dead = net.op("Relu", net.op("Conv", "x", weights * 0, np.full(8, -1, np.float32), pads=[1] * 4))
    y = net.op("Add", net.conv(alive, 8, 4), net.conv(dead, 8, 4))
    data = {"x": net.normal(16, 4, 6, 6)}
    result = quantize(tmp_path, net.model(data, y), data, precision="int8")
    scales = [array for name, array in result.weights.items() if "scale" in name]
    assert scales
    assert all((array >= np.finfo(np.float32).tiny).all() for array in scales)
    assert result.sqnr_db(data) > 30


def test_a_bias_far_larger_than_its_weights(tmp_path):
    net = Net()
    x = net.op("Conv", "x", net.normal(8, 4, 1, 1, scale=1e-7), np.linspace(-5, 5, 8, dtype=np.float32))
    data = {"x": net.normal(16, 4, 6, 6)}
    assert quantize(tmp_path, net.model(data, net.conv(x, 8, 4)), data, precision="int8").sqnr_db(data) > 30


@pytest.mark.parametrize("masked", [-1e4, np.finfo(np.float32).min, -np.inf])
def test_a_mask_sets_no_range(tmp_path, masked):
    model, data = transformer(masked=masked)
    assert quantize(tmp_path, model, data, precision="int8").sqnr_db(data) > 30


@pytest.mark.parametrize("precision", ["int8", "int8-dynamic"])
def test_outlying_channels_are_moved_into_the_weights(tmp_path, precision):
    model, data = transformer(outliers=50)
    result = quantize(tmp_path, model, data, precision=precision)
    smoothed = {layer["name"] for layer in result.report["plan"]["layers"] if "smoothing" in layer}
    assert smoothed >= {"query", "key", "value"}
    assert result.sqnr_db(data) > 30


def dense_network():
    net = Net()
    data = {"x": net.normal(64, 32)}
    return net.model(data, net.dense(net.op("Relu", net.dense("x", 32, 32)), 32, 8)), data


@pytest.mark.parametrize("build", [residual_network, dense_network])
def test_nan_and_inf_in_a_sample_are_left_out_and_named(tmp_path, build):
    model, data = build()
    spoiled = data["x"].copy()
    spoiled[0] = 0
    spoiled[3].flat[0], spoiled[5].flat[1] = np.nan, np.inf
    result = quantize(tmp_path, model, {"x": spoiled}, precision="int8")
    assert result.warns("sample 3")
    assert result.warns("sample 5")
    assert result.sqnr_db(data) > 30


def test_weights_that_are_not_finite_are_kept(tmp_path):
    net = Net()
    weights = net.normal(16, 16)
    weights[3, 3] = -np.inf
    result = quantize(tmp_path, net.model({"x": net.normal(1, 16)}, net.op("MatMul", "x", weights)))
    assert [(layer["precision"], layer["reason"]) for layer in result.report["layers"]] == [
        ("keep", "its weights hold NaN or Inf")
    ]


def test_clipping_calibrators_clip_a_lone_outlier(tmp_path):
    net = Net()
    data = {"x": net.normal(64, 1, 256, 256)}
    data["x"][1, 0, 0, 0] = 100
    model = net.model(data, net.conv("x", 1, 1, size=1))
    widths = {
        name: 255 * quantize(tmp_path, model, data, precision="int8", calibrator=name).weights["x_scale"]
        for name in ("minmax", "percentile", "mse")
    }
    assert widths["minmax"] > 100
    assert 7 < widths["percentile"] < 11
    assert 7 < widths["mse"] < 30


def test_an_outlier_is_not_clipped_in_a_channel_that_matters(tmp_path):
    net = Net()
    data = {"x": net.normal(16, 2048, 32)}
    data["x"][0, 0, 0] = 500
    weights = net.normal(32, 8)
    weights[0] *= 10
    result = quantize(tmp_path, net.model(data, net.op("MatMul", "x", weights)), data, precision="int8")
    assert result.sqnr_db({"x": data["x"][:1, :1].repeat(2048, 1)}) > 20


def test_metadata_survives(tmp_path):
    model, data = residual_network()
    helper.set_model_props(model, {"classes": "cat,dog"})
    assert quantize(tmp_path, model, data).model.metadata_props == model.metadata_props
