"""What is done to activations before they are rounded: smoothing, equalising, and choosing their ranges."""

import numpy as np
import onnx
import pytest

from quantizing import Net, quantize, transformer
from support import run_ort, sqnr_db


def int8(folder, model, data, **config):
    return quantize(folder, model, data, precision="int8", **config)


def assert_exact_in_float(folder, result, data):
    """Replays the plan with every layer kept, which leaves only the rewrites."""
    plan = result.report["plan"]
    layers = [{**layer, "precision": "keep", "fitted_as": layer["precision"]} for layer in plan["layers"]]
    kept = quantize(folder, result.source, data, plan={**plan, "layers": layers})
    assert "QuantizeLinear" not in kept.operators
    assert kept.model.graph.initializer != result.source.graph.initializer
    assert kept.sqnr_db(data) > 90


def assert_gains(folder, model, data, technique, least_db):
    without = int8(folder, model, data, skip=[technique]).sqnr_db(data)
    result = int8(folder, model, data)
    assert result.sqnr_db(data) > max(without + least_db, 30)
    assert_exact_in_float(folder, result, data)
    return result


def spread(count, ratio):
    return np.geomspace(1, ratio, count).astype(np.float32)


def scaled_conv(net, x, gains, channels=16):
    return net.op("Conv", x, net.normal(len(gains), channels, 1, 1, scale=0.25) * gains[:, None, None, None], gains / 9)


def unscaling_conv(net, x, gains, group=1):
    weights = net.normal(len(gains), len(gains) // group, 1, 1) / gains.reshape(group, 1, -1, 1, 1).repeat(
        len(gains) // group, 1
    ).reshape(len(gains), -1, 1, 1)
    return net.op("Conv", x, weights, group=group)


def depthwise(net, gains):
    x = net.op("Conv", "x", net.normal(16, 1, 3, 3) * gains[:, None, None, None], group=16, pads=[1] * 4)
    return unscaling_conv(net, net.op("Relu", x), gains)


def residual(net, gains):
    x = net.op("MaxPool", net.op("Relu", scaled_conv(net, "x", gains)), kernel_shape=[2, 2])
    y = scaled_conv(net, net.op("Relu", unscaling_conv(net, x, gains, group=4)), gains)
    pooled = net.op("Flatten", net.op("GlobalAveragePool", net.op("LeakyRelu", net.op("Add", x, y))))
    return net.op("Gemm", pooled, net.normal(8, 16) / gains, transB=1)


def gated(net, gains):
    x = scaled_conv(net, "x", gains)
    gate = net.op("Sigmoid", unscaling_conv(net, net.op("ReduceMean", x, axes=[2, 3]), gains))
    return unscaling_conv(net, net.op("Mul", gate, x), gains)


@pytest.mark.parametrize("build", [depthwise, residual, gated])
def test_channels_that_differ_a_thousandfold_are_equalised(tmp_path, build):
    net = Net()
    data = {"x": net.normal(32, 16, 8, 8)}
    assert_gains(tmp_path, net.model(data, build(net, spread(16, 1000))), data, "equalising", 15)


@pytest.mark.parametrize("obstacle", ["output", "tanh", "constant", "kept", "relu6"])
def test_channels_are_not_scaled_where_something_would_see_it(tmp_path, obstacle):
    net = Net()
    gains = spread(16, 30) / 10
    data = {"x": net.normal(16, 16, 4, 4)}
    x = scaled_conv(net, "x", gains)
    if obstacle == "constant":
        x = net.op("Add", net.op("Relu", x), net.normal(16, 4, 4))
    if obstacle == "relu6":
        x = net.op("Clip", x, np.float32(0), np.float32(6))
    outputs = [unscaling_conv(net, x, gains)]
    if obstacle == "output":
        outputs.append(x)
    if obstacle == "tanh":
        outputs.append(net.op("Tanh", x))
    if obstacle == "kept":
        outputs.append(net.conv(x, 16, 4, name="kept"))
    rules = [{"match": "kept", "precision": "keep"}] if obstacle == "kept" else []
    result = int8(tmp_path, net.model(data, *outputs), data, layers=rules)
    assert not any("smoothing" in layer for layer in result.report["plan"]["layers"])


def layer_norm(net, gains):
    return net.op("LayerNormalization", "x", gains, gains / 9)


def rms_norm(net, gains):
    mean = net.op("ReduceMean", net.op("Mul", "x", "x"), axes=[-1])
    return net.op("Mul", gains, net.op("Div", "x", net.op("Sqrt", mean)))


def relu_layer(net, gains):
    return net.op("Relu", net.op("Add", gains / 9, net.op("MatMul", "x", net.normal(32, 32) * gains)))


def gated_layer(net, gains):
    return net.op("Mul", net.op("Sigmoid", "x"), net.op("MatMul", "x", net.normal(32, 32) * gains))


@pytest.mark.parametrize("build", [layer_norm, rms_norm, relu_layer, gated_layer])
def test_smoothing_is_folded_into_what_makes_the_input(tmp_path, build):
    net = Net()
    gains = spread(32, 100)
    data = {"x": net.normal(32, 16, 32)}
    rows = net.op("Reshape", build(net, gains), np.array([-1, 32]))
    model = net.model(data, *(net.op("MatMul", rows, net.normal(32, 16) / gains[:, None]) for _ in range(2)))
    result = assert_gains(tmp_path, model, data, "smoothing", 10)
    assert result.operators["Mul"] == sum(node.op_type == "Mul" for node in model.graph.node)


def test_an_input_that_a_residual_sum_reads_is_smoothed_by_a_mul(tmp_path):
    net = Net()
    gains = spread(32, 100)
    data = {"x": net.normal(32, 16, 32)}
    x = net.op("LayerNormalization", "x", gains, 5 * gains)
    model = net.model(data, net.op("Add", x, net.op("MatMul", x, 1000 * net.normal(32, 32) / gains[:, None])))
    assert assert_gains(tmp_path, model, data, "smoothing", 10).operators["Mul"] == 1


def test_channels_that_fire_at_random_are_not_blown_up(tmp_path):
    net = Net()
    values = net.normal(96, 4, 256, scale=0.1) + 5 * (net.random.random((96, 4, 256)) < 0.01).astype(np.float32)
    data = {"x": values[:16]}
    model = net.model(data, net.op("MatMul", "x", net.normal(256, 32)))
    assert int8(tmp_path, model, data).sqnr_db({"x": values[16:]}) > 30


def test_padding_sets_no_range(tmp_path):
    model, data = transformer()
    real = data["attention_mask"].astype(bool)
    data["input_ids"] = np.where(real, np.maximum(data["input_ids"], 1), 0)
    table = next(tensor for tensor in model.graph.initializer if tensor.dims == [500, 64])
    rows = onnx.numpy_helper.to_array(table).copy()
    rows[0] *= 300
    table.CopyFrom(onnx.numpy_helper.from_array(rows, table.name))
    result = int8(tmp_path, model, data)
    assert sqnr_db(run_ort(model, data)[0][real], run_ort(result.model, data)[0][real]) > 30


def test_an_additive_mask_marks_padding_by_negative_numbers(tmp_path):
    net = Net()
    real = np.arange(12) < net.random.integers(3, 13, (48, 1))
    data = {
        "x": net.normal(48, 12, 32) * np.where(real, 1, 0.01).astype(np.float32)[..., None],
        "attention_mask": np.where(real, 0, -1e4).astype(np.float32),
    }
    shares = net.op("Unsqueeze", net.op("Softmax", "attention_mask"), np.array([2]))
    model = net.model(data, net.op("Mul", net.dense("x", 32, 32), shares))
    result = int8(tmp_path, model, data)
    (figures,) = result.report["fidelity"]["outputs"].values()
    assert 30 < figures["sqnr_db"] < 50
    assert result.sqnr_db(data) > 30


def test_attention_over_many_positions_stays_float_unless_a_rule_says_otherwise(tmp_path):
    net = Net()
    data = {"x": net.normal(16, 400, 16)}
    queries = net.op("Mul", "x", np.where(np.arange(400) == 0, 4, 0.05).astype(np.float32)[:, None])
    shares = net.op("Softmax", net.op("MatMul", queries, net.op("Transpose", "x", perm=[0, 2, 1])))
    model = net.model(data, net.op("MatMul", shares, net.dense("x", 16, 16, name="value"), name="mix"))
    forced = int8(tmp_path, model, data, layers=[{"match": "mix", "precision": "int8"}])
    result = int8(tmp_path, model, data)
    assert forced.precisions["mix"] == result.precisions["value"] == "int8"
    assert result.precisions["mix"] == "keep"
    assert result.sqnr_db(data) > forced.sqnr_db(data) + 10
    assert quantize(tmp_path, model, data, plan=result.report["plan"]).model == result.model


def range_of(result, name):
    scale, zero_point = result.weights[f"{name}_scale"], int(result.weights[f"{name}_zero_point"])
    return -zero_point * scale, (255 - zero_point) * scale


def test_entropy_clips_an_outlier_but_not_a_flat_distribution(tmp_path):
    net = Net()
    bell = net.normal(16, 1, 128, 128)
    bell[1, 0, 0, 0] = 100
    flat = net.random.uniform(0, 10, bell.shape).astype(np.float32)
    model = net.model({"x": bell}, net.conv("x", 1, 1, size=1))
    assert 3 < range_of(int8(tmp_path, model, {"x": bell}, calibrator="entropy"), "x")[1] < 20
    assert 9.5 < range_of(int8(tmp_path, model, {"x": flat}, calibrator="entropy"), "x")[1] < 10.1


def test_auto_leaves_room_above_a_heavy_tail(tmp_path):
    net = Net()
    values = net.normal(8, 1, 8, 8) * np.float32([1, 1.5] * 4)[:, None, None, None]
    model = net.model({"x": values}, net.conv("x", 1, 1, size=1))
    tops = [range_of(int8(tmp_path, model, {"x": values}, calibrator=name), "x")[1] for name in ("auto", "minmax")]
    assert 1.1 * tops[1] < tops[0] < 1.6 * tops[1]


def test_no_range_is_spent_where_the_activation_function_is_flat(tmp_path):
    net = Net()
    data = {"x": net.normal(16, 4, 8, 8)}
    x = net.op("Conv", "x", net.normal(16, 4, 1, 1), np.float32([0, -60] * 8), name="first")
    gate = net.op("Add", net.op("Erf", net.op("Div", x, np.float32(2**0.5))), np.float32(1))
    result = int8(
        tmp_path, net.model(data, net.conv(net.op("Mul", net.op("Mul", x, gate), np.float32(0.5)), 16, 4)), data
    )
    assert -5 < range_of(result, "first_out")[0] < -4
    assert result.sqnr_db(data) > 33
