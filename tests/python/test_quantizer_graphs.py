"""Layers and graphs beyond plain convolutions and products: what they become, in both formats."""

import numpy as np
import onnx
import pytest
from onnx import helper

from bodies import all_nodes, body, loop_body, node
from quantizing import Net, quantize, residual_network, transformer
from support import make_model, run_ort, run_quantd, sqnr_db

ANY = (np.float32, None)
FORMATS = ["qdq", "qoperator"]


def ints(*values):
    return np.array(values, np.int64)


def spread(net, *shape, axis):
    """Weights whose size differs tenfold along one axis, so that scales along any other would show."""
    sizes = np.geomspace(0.03, 0.3, shape[axis], dtype=np.float32)
    return net.normal(*shape) * sizes.reshape([-1 if each == axis else 1 for each in range(len(shape))])


@pytest.mark.parametrize("precision", ["int8", "w8"])
@pytest.mark.parametrize("groups", [1, 2, 16])
def test_transposed_convolutions_with_equal_channel_counts(tmp_path, groups, precision):
    net = Net()
    weights = spread(net, 16, 16 // groups, 3, 3, axis=1)
    x = net.op("ConvTranspose", net.conv("x", 4, 16), weights, net.normal(16), group=groups, strides=[2, 2], name="up")
    data = {"x": net.normal(24, 4, 6, 6)}
    result = quantize(tmp_path, net.model(data, net.conv(net.op("Relu", x), 16, 4)), data, precision=precision)
    assert result.precisions["up"] == precision
    assert (16 // groups,) in [array.shape for name, array in result.weights.items() if name.endswith("scales")]
    assert result.sqnr_db(data) > 30


@pytest.mark.parametrize(("kind", "gates"), [("LSTM", 4), ("GRU", 3), ("RNN", 1)])
def test_recurrent_weights_are_stored_small(tmp_path, kind, gates):
    net = Net()
    weights = [net.weight(spread(net, 2, gates * 64, 64, axis=1) / 2) for _ in range(2)]
    steps = net.op("Transpose", "x", perm=[1, 0, 2])
    net.nodes.append(helper.make_node(kind, [steps, *weights], ["", "last"], hidden_size=64, direction="bidirectional"))
    data = {"x": net.normal(16, 5, 64)}
    result = quantize(tmp_path, net.model(data, "last"), data, precision="int8")
    (layer,) = result.report["layers"]
    assert (layer["name"], layer["precision"]) == ("last", "w8")
    assert 30 < layer["sqnr_db"] < 60
    assert result.ratio < 0.3
    assert result.sqnr_db(data) > 30


def test_a_gemm_that_transposes_a_stack(tmp_path):
    net = Net()
    weights, data = net.normal(16, 8), {"x": net.normal(4, 16, 16)}
    outputs = {net.op("Gemm", "x", weights, transA=1): (np.float32, [4, 16, 8])}
    model = make_model(net.nodes, {"x": (np.float32, [4, 16, 16])}, outputs, net.weights, opset=29)
    result = quantize(tmp_path, model, precision="int8-dynamic")
    assert result.warns("export the source at opset 27 or lower")
    assert sqnr_db(data["x"].transpose(0, 2, 1) @ weights, run_quantd(result.model, data, tmp_path)[0]) > 35


def test_einsum_weights_are_stored_small(tmp_path):
    net = Net()
    data = {"x": net.normal(16, 5, 128)}
    model = net.model(data, net.op("Einsum", "x", net.normal(128, 4, 32), equation="abc,cde->abde"))
    result = quantize(tmp_path, model, data)
    assert result.ratio < 0.3
    assert result.sqnr_db(data) > 35


@pytest.mark.parametrize(
    "config", [{"precision": name} for name in ("int8", "int8-dynamic", "w8", "keep")] + [{"format": "qoperator"}]
)
def test_a_tied_table_is_stored_once(tmp_path, config):
    net = Net()
    table = net.weight(spread(net, 500, 128, axis=0))
    rows = net.op("Tanh", net.op("Gather", table, "ids"))
    logits = net.op("MatMul", rows, net.op("Transpose", net.op("Identity", table)))
    data = {"ids": net.random.integers(0, 500, (64, 9))}
    result = quantize(tmp_path, net.model(data, logits), data, **config)
    assert result.ratio < (1.01 if config.get("precision") == "keep" else 0.28)
    assert result.sqnr_db(data) > 30
    if config.get("precision") in ("int8", "int8-dynamic"):
        assert "MatMul" not in result.operators_in_ort()


@pytest.mark.parametrize("precision", ["int8", "int8-dynamic", "w8"])
def test_a_matrix_that_two_products_read_is_stored_once(tmp_path, precision):
    net = Net()
    shared = net.weight(net.normal(128, 128, scale=0.1))
    data = {"x": net.normal(32, 128)}
    model = net.model(data, net.op("MatMul", net.op("MatMul", "x", shared), shared))
    result = quantize(tmp_path, model, data, precision=precision)
    assert result.ratio < 0.3
    assert result.sqnr_db(data) > 30


def test_one_tensor_with_three_readers_is_quantized_once(tmp_path):
    net = Net()
    x = net.op("Tanh", "x")
    data = {"x": net.normal(32, 32)}
    model = net.model(data, *(net.op("MatMul", x, net.normal(32, 16)) for _ in range(3)))
    result = quantize(tmp_path, model, data, precision="int8")
    assert result.operators["QuantizeLinear"] == 1
    assert result.sqnr_db(data) > 30


@pytest.mark.parametrize("ir_version", [3, 4])
def test_weights_listed_as_inputs_are_not_asked_for(tmp_path, ir_version):
    net = Net()
    data = {"x": net.normal(16, 32, 6, 6)}
    model = net.model(data, net.conv("x", 32, 32), opset=8)
    model.ir_version = ir_version
    for weight in model.graph.initializer:
        model.graph.input.append(helper.make_tensor_value_info(weight.name, weight.data_type, weight.dims))
    result = quantize(tmp_path, model, data, precision="int8")
    assert [port.name for port in result.model.graph.input] == ["x"]
    assert result.ratio < 0.3
    assert result.sqnr_db(data) > 30


def test_names_that_are_not_utf8(tmp_path):
    model, data = residual_network()
    model = onnx.load_from_string(model.SerializeToString().replace(b"narrow", b"n\xff\xferow"))
    result = quantize(tmp_path, model, data, precision="int8")
    assert result.precisions[r"n\xff\xferow"] == "int8"
    assert result.sqnr_db(data) > 30


def test_omitted_inputs_two_of_each(tmp_path):
    net = Net()
    x = net.conv("x", 4, 16)
    for _ in range(2):
        x = net.op("Clip", x, "", np.float32(3))
        x = net.op("Pad", x, ints(1, 0, 0, 1), "", ints(2, 3))
        x = net.conv(net.op("Resize", x, "", np.float32([1, 1, 2, 2])), 16, 16)
    data = {"x": net.normal(16, 4, 4, 4)}
    assert quantize(tmp_path, net.model(data, x, opset=18), data, precision="int8").sqnr_db(data) > 28


@pytest.mark.parametrize("opset", range(7, 13))
def test_old_operators_are_converted(tmp_path, opset):
    net = Net()
    x = net.conv("x", 4, 16)
    scales = np.float32([1, 1, 2, 2])
    if opset < 11:
        x = net.op("Pad", net.op("Clip", x, min=-1.0, max=2.0), pads=[0, 0, 1, 0, 0, 0, 0, 2], value=0.5)
    else:
        x = net.op("Pad", net.op("Clip", x, np.float32(-1), np.float32(2)), ints(0, 0, 1, 0, 0, 0, 0, 2))
    if opset < 9:
        x = net.op("Upsample", x, scales=scales.tolist(), mode="linear")
    elif opset < 11:
        x = net.op("Upsample" if opset == 9 else "Resize", x, scales, mode="linear")
    else:
        x = net.op("Resize", x, np.float32([]), scales, mode="linear")
    x = net.op("Slice", x, starts=[1], ends=[9], axes=[2]) if opset < 10 else net.op("Slice", x, *ints([1], [9], [2]))
    net.nodes.append(helper.make_node("Split", [net.conv(x, 16, 12)], ["left", "right"], axis=1, split=[8, 4]))
    total = net.op("Squeeze", net.op("ReduceSum", "left", axes=[3]), axes=[3])
    data = {"x": net.normal(24, 4, 5, 5)}
    model = net.model(data, total, net.op("Softmax", "right", axis=2), opset=opset)
    assert quantize(tmp_path, model, data, precision="int8").sqnr_db(data) > 28


@pytest.mark.parametrize("value_info", ["none", "stale"])
def test_declared_shapes_inside_are_not_needed(tmp_path, value_info):
    model, data = residual_network()
    wanted = run_ort(model, data)[0]
    for described in model.graph.value_info:
        described.type.tensor_type.shape.dim[1].dim_value = 999
    if value_info == "none":
        del model.graph.value_info[:]
    result = quantize(tmp_path, model, data, precision="int8")
    assert sqnr_db(wanted, run_ort(result.model, data)[0]) > 30


def test_concat_with_an_empty_constant(tmp_path):
    net = Net()
    x = net.op("Concat", net.conv("x", 4, 8), np.zeros((1, 0, 6, 6), np.float32), axis=1)
    model = make_model(net.nodes, {"x": (np.float32, [1, 4, 6, 6])}, [net.conv(x, 8, 8)], net.weights)
    data = {"x": net.normal(16, 4, 6, 6)}
    assert quantize(tmp_path, model, data, precision="int8").sqnr_db({"x": data["x"][:1]}) > 30


def test_a_detector_that_selects_nothing(tmp_path):
    net = Net()
    features = net.dense("x", 16, 32, name="backbone")
    scores = net.op("Transpose", net.op("ReduceMax", features, axes=[2]), perm=[0, 2, 1])
    boxes = net.op("Slice", features, *ints([0], [4], [2]))
    chosen = net.op("NonMaxSuppression", boxes, scores, ints(5), np.float32([0.99]), np.float32([20]))
    rows = net.op("GatherND", features, net.op("Gather", chosen, ints(0, 2), axis=1))
    data = {"x": net.normal(16, 10, 16)}
    result = quantize(tmp_path, net.model(data, net.dense(rows, 32, 8, name="head")), data, precision="int8")
    assert result.precisions == {"backbone": "int8", "head": "w8"}
    assert result.warns("layer 'head' with anything but an empty tensor")
    assert run_quantd(result.model, data, tmp_path)[0].shape == run_ort(result.model, data)[0].shape == (0, 8)


def test_scores_survive_beside_boxes(tmp_path):
    net = Net()
    features = net.op("Relu", net.conv("x", 4, 16))
    boxes = net.op("Mul", net.op("Sigmoid", net.conv(features, 16, 4)), np.float32(640))
    joined = net.op("Concat", boxes, net.op("Sigmoid", net.conv(features, 16, 3)), axis=1)
    data = {"x": net.normal(24, 4, 6, 6)}
    model = net.model(data, net.op("Reshape", joined, ints(0, 7, -1)))
    result = quantize(tmp_path, model, data, precision="int8")
    for got in (run_ort(result.model, data), run_quantd(result.model, data, tmp_path)):
        assert sqnr_db(run_ort(model, data)[0][:, 4:], got[0][:, 4:]) > 35


def test_a_join_that_floats_read_too_is_not_rounded_for_them(tmp_path):
    net = Net()
    large = net.op("Conv", "x", net.normal(4, 4, 1, 1, scale=300))
    joined = net.op("Concat", large, net.conv("x", 4, 4), axis=1)
    small_part = net.op("Tanh", net.op("Slice", joined, *ints([4], [8], [1])))
    data = {"x": net.normal(24, 4, 6, 6)}
    result = quantize(tmp_path, net.model(data, small_part, net.conv(joined, 8, 8)), data, precision="int8")
    assert result.sqnr_db(data) > 28


@pytest.mark.parametrize("precision", ["int8", "w8"])
def test_batch_mates_do_not_change_an_answer(tmp_path, precision):
    model, data = residual_network()
    result = quantize(tmp_path, model, data, precision=precision)
    alone = data["x"][:1]
    together = np.concatenate([alone, 100 * data["x"][1:2]])
    answers = [run_quantd(result.model, {"x": batch}, tmp_path)[0][0] for batch in (alone, together)]
    np.testing.assert_array_equal(*answers)


def branching_model(net):
    """Both branches, and the graph round them, read one outer weight."""
    net.weight(net.normal(128, 128, scale=0.1), "shared")
    net.weight(net.normal(128, 128, scale=0.1), "rare")
    first = body([node("MatMul", "hidden shared", "a", name="usual")], {"a": ANY})
    second = body(
        [node("MatMul", "hidden shared", "b", name="odd"), node("MatMul", "b rare", "c", name="odder")], {"c": ANY}
    )
    nodes = [node("MatMul", "x shared", "product", name="outer"), node("Tanh", "product", "hidden")]
    nodes += [node("If", "flag", "y", name="choice", then_branch=first, else_branch=second)]
    rows = (np.float32, ["batch", 128])
    return make_model(nodes, {"x": rows, "flag": (np.bool_, [1])}, {"y": rows}, net.weights)


@pytest.mark.parametrize("format_", FORMATS)
@pytest.mark.parametrize("takes_both", [False, True])
def test_branches_are_quantized_and_one_that_is_not_reached_is_reported(tmp_path, takes_both, format_):
    net = Net()
    flags = np.arange(64) % 3 > 0 if takes_both else np.ones(64, bool)
    data = {"x": net.normal(64, 128), "flag": flags}
    result = quantize(tmp_path, branching_model(net), data, precision="int8", format=format_)
    rare = "int8" if takes_both else "w8"
    assert result.precisions == {"outer": "int8", "usual": "int8", "odd": rare, "odder": rare}
    assert result.warns("layer 'odd' in the else_branch of node 'choice'") != takes_both
    assert result.ratio < 0.3
    for flag in (False, True):
        assert result.sqnr_db({"x": data["x"], "flag": np.array([flag])}) > 28


def test_a_rule_reaches_into_a_branch(tmp_path):
    result = quantize(tmp_path, branching_model(Net()), layers=[{"match": "odder", "precision": "keep"}])
    assert result.precisions == {"outer": "w8", "usual": "w8", "odd": "w8", "odder": "keep"}


@pytest.mark.parametrize("precision", ["int8", "int8-dynamic", "w8"])
def test_a_loops_body_is_quantized(tmp_path, precision):
    net = Net()
    nodes = [node("MatMul", "state wt", "p", name="step"), node("Add", "p x", "s"), node("Tanh", "s", "next")]
    steps = loop_body(nodes, {"state": ANY}, {"next": ANY})
    rows = (np.float32, ["batch", 128])
    weights = {"w": net.normal(128, 128, scale=0.05), "trips": np.int64(4)}
    nodes = [node("Transpose", "w", "wt"), node("Loop", "trips _ x", "y", body=steps)]
    data = {"x": net.normal(32, 128)}
    result = quantize(tmp_path, make_model(nodes, {"x": rows}, {"y": rows}, weights), data, precision=precision)
    assert result.precisions == {"step": precision}
    assert ("QuantizeLinear" in {each.op_type for each in all_nodes(result.model.graph)}) == (precision == "int8")
    assert 25 < result.report["layers"][0]["sqnr_db"] < 60
    assert result.ratio < 0.3
    assert result.sqnr_db(data) > 30


def pyramid_network():
    """Squeeze-and-excite, SiLU, a split, pooling, upsampling and a join, all between convolutions."""
    net = Net()
    x = net.conv("x", 4, 32)
    x = net.op("Mul", x, net.op("Sigmoid", x))
    gate = net.conv(net.op("Relu", net.conv(net.op("GlobalAveragePool", x), 32, 8, size=1)), 8, 32, size=1)
    x = net.op("Mul", x, net.op("HardSigmoid", gate))
    net.nodes.append(helper.make_node("Split", [x], ["left", "right"], axis=1))
    coarse = net.conv(net.op("AveragePool", "left", kernel_shape=[2, 2], strides=[2, 2]), 16, 16, group=16)
    coarse = net.op("Resize", net.op("LeakyRelu", coarse), "", np.float32([1, 1, 2, 2]))
    x = net.op("Concat", net.op("Add", coarse, "right"), "left", axis=1)
    data = {"x": net.normal(48, 4, 8, 8)}
    return net.model(data, net.conv(net.op("Relu", net.conv(x, 32, 16)), 16, 4)), data


def test_codes_are_carried_between_convolutions(tmp_path):
    result = quantize(tmp_path, *pyramid_network(), precision="int8")
    in_ort = result.operators_in_ort()
    assert in_ort["QLinearConv"] == 5
    for fused in ("Mul", "Add", "Concat", "AveragePool", "GlobalAveragePool", "LeakyRelu"):
        assert in_ort[f"QLinear{fused}"] == 1, fused
    assert result.sqnr_db(pyramid_network()[1]) > 25


@pytest.mark.parametrize("build", [residual_network, transformer, pyramid_network])
def test_qoperator_computes_what_qdq_does_with_no_float_layer(tmp_path, build):
    model, data = build()
    usual = quantize(tmp_path, model, data, precision="int8")
    result = quantize(tmp_path, model, data, precision="int8", format="qoperator")
    assert not {"Conv", "MatMul", "Gemm", "Sum"} & set(result.operators)
    assert result.sqnr_db(data) > usual.sqnr_db(data) - 0.5
    if build is residual_network:
        assert result.operators["QLinearConv"] == 4
        assert result.operators["QLinearAdd"] == result.operators["QGemm"] == 1
        assert "Relu" not in result.operators
