"""float16 and bfloat16: as a precision, as the rest, and as a source."""

import json
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper

from quantizing import Net, quantize, residual_network, transformer
from support import QUANTD, make_model, port, run_ort, run_quantd, sqnr_db
from tensorrt_rules import walk

F32, F16, BF16 = TensorProto.FLOAT, TensorProto.FLOAT16, TensorProto.BFLOAT16


def types_of(result):
    """The type of each node's first output, by the node's name."""
    graphs = list(walk(onnx.shape_inference.infer_shapes(result.model).graph))
    types = {each.name: each.type.tensor_type.elem_type for one in graphs for each in [*one.value_info, *one.output]}
    return {node.name: types.get(node.output[0]) for graph in graphs for node in graph.node}


def narrow(folder, model, data, has_data=True):
    return quantize(folder, model, data if has_data else None, precision="fp16")


@pytest.mark.parametrize("has_data", [True, False])
@pytest.mark.parametrize("build", [residual_network, transformer])
def test_fp16_halves_a_model(tmp_path, build, has_data):
    model, data = build()
    result = narrow(tmp_path, model, data, has_data)
    assert set(result.precisions.values()) == {"fp16"}
    assert result.report["config"]["rest"] == "fp16"
    assert result.model.graph.input == model.graph.input
    assert result.ratio < 0.52
    assert result.operators["Cast"] <= 4
    assert result.sqnr_db(data) > 50
    assert not has_data or all(50 < layer["sqnr_db"] < 90 for layer in result.report["layers"])


@pytest.mark.parametrize("target", ["quantd", "tensorrt"])
@pytest.mark.parametrize(("build", "opset"), [(residual_network, 22), (transformer, 17)])
def test_bf16_raises_the_opset_as_far_as_it_must(tmp_path, build, opset, target):
    model, data = build()
    result = quantize(tmp_path, model, data, precision="bf16", target=target)
    assert set(result.precisions.values()) == {"bf16"}
    assert result.model.opset_import[0].version == opset
    assert result.ratio < 0.52
    assert 35 < sqnr_db(run_ort(model, data)[0], run_quantd(result.model, data, tmp_path)[0]) < 60


def spelled_out_normalisation(net, x, epsilon=1e-5):
    centred = net.op("Sub", x, net.op("ReduceMean", x, axes=[-1]))
    variance = net.op("ReduceMean", net.op("Pow", centred, np.float32(2), name="square"), axes=[-1])
    return net.op("Div", centred, net.op("Sqrt", net.op("Add", variance, np.float32(epsilon), name="guard")))


@pytest.mark.parametrize("has_data", [True, False])
def test_a_square_that_would_overflow_stays_float32(tmp_path, has_data):
    net = Net()
    data = {"x": net.normal(16, 64)}
    data["x"][:, 3] = 800
    model = net.model(data, net.dense(spelled_out_normalisation(net, "x"), 64, 64, name="after"))
    result = narrow(tmp_path, model, data, has_data)
    assert (types_of(result)["square"], result.precisions["after"]) == (F32, "fp16")
    assert result.sqnr_db(data) > 50


@pytest.mark.parametrize("has_data", [True, False])
def test_an_epsilon_does_not_vanish(tmp_path, has_data):
    net = Net()
    data = {"x": net.normal(16, 64)}
    model = net.model(data, net.dense(spelled_out_normalisation(net, "x", 1e-12), 64, 64))
    result = narrow(tmp_path, model, data, has_data)
    assert types_of(result)["guard"] == F32
    assert result.sqnr_db({"x": np.ones((1, 64), np.float32)}) > 50


def test_a_sum_that_would_overflow_stays_float32(tmp_path):
    net = Net()
    total = net.op("Mul", net.op("Add", "x", "y", name="sum"), np.float32(1e-4))
    data = {name: 40000 + net.normal(16, 64, scale=1000) for name in "xy"}
    result = narrow(tmp_path, net.model(data, net.dense(total, 64, 64, name="after")), data)
    assert (types_of(result)["sum"], result.precisions["after"]) == (F32, "fp16")
    assert result.sqnr_db(data) > 50


@pytest.mark.parametrize("has_data", [True, False])
@pytest.mark.parametrize(("kind", "attributes"), [("ReduceMean", {"axes": [2, 3]}), ("GlobalAveragePool", {})])
def test_a_mean_of_many_elements_stays_float32(tmp_path, kind, attributes, has_data):
    net = Net()
    mean = net.op(kind, net.op("Sigmoid", "x", name="before"), name="mean", **attributes)
    data = {"x": net.normal(2, 1, 512, 512)}
    result = narrow(tmp_path, net.model(data, mean), data, has_data)
    assert (types_of(result)["before"], types_of(result)["mean"]) == (F16, F32)
    assert result.sqnr_db(data) > 55


@pytest.mark.parametrize("has_data", [True, False])
def test_casts_fills_and_the_scales_of_a_resize(tmp_path, has_data):
    net = Net()
    x = net.conv(net.op("Cast", "x", to=F32, name="cast"), 3, 8)
    x = net.op("Resize", x, "", np.float32([1, 1, 2, 2]), mode="linear", name="resize")
    x = net.op("Mul", x, net.op("Cast", net.op("Greater", x, np.float32(-1e3)), to=F32))
    x = net.op("Add", x, net.op("ConstantOfShape", net.op("Shape", x), name="fill"))
    data = {"x": net.random.integers(0, 256, (8, 3, 8, 8), np.uint8)}
    result = narrow(tmp_path, net.model(data, net.conv(x, 8, 8)), data, has_data)
    assert [types_of(result)[name] for name in ("cast", "resize", "fill")] == [F16] * 3
    assert result.operators["Cast"] == 3
    assert result.sqnr_db(data) > 50


def test_sizes_stay_exact(tmp_path):
    net = Net()
    length = net.op("Cast", net.op("Gather", net.op("Shape", "x"), np.int64(1)), to=F32)
    last = net.op("Cast", net.op("Sub", length, np.float32(1)), to=TensorProto.INT64)
    data = {"x": net.normal(4, 4099)}
    result = narrow(tmp_path, net.model(data, net.op("Gather", net.op("Tanh", "x"), last, axis=1)), data)
    assert result.sqnr_db(data) > 55


@pytest.mark.parametrize("has_data", [True, False])
def test_the_logarithm_of_a_small_probability_stays_finite(tmp_path, has_data):
    net = Net()
    data = {"x": net.normal(8, 64, scale=8)}
    logs = net.op("Log", net.op("Reshape", net.op("Softmax", net.dense("x", 64, 64)), np.array([-1, 8, 8])))
    assert narrow(tmp_path, net.model(data, logs), data, has_data).sqnr_db(data) > 50


@pytest.mark.parametrize("has_data", [True, False])
@pytest.mark.parametrize("masked", [np.finfo(np.float32).min, -np.inf])
def test_masks_survive(tmp_path, masked, has_data):
    model, data = transformer(masked=masked)
    result = narrow(tmp_path, model, data, has_data)
    assert set(result.precisions.values()) == {"fp16"}
    if np.isfinite(masked):
        data["attention_mask"][0] = 0
    assert result.sqnr_db(data) > 50


def test_rules_narrow_and_hold_any_node(tmp_path):
    model, data = residual_network()
    rules = [{"match": "residual", "precision": "keep"}, {"match": "head", "precision": "keep"}]
    types = types_of(quantize(tmp_path, model, data, precision="fp16", layers=rules))
    assert [types[name] for name in ("narrow", "residual", "last", "head")] == [F16, F32, F16, F32]

    rules = [{"match": "residual", "precision": "fp16"}, {"match": "last", "precision": "fp16"}]
    result = quantize(tmp_path, model, data, precision="keep", layers=rules)
    assert [types_of(result)[name] for name in ("narrow", "residual", "last", "head")] == [F32, F16, F16, F32]
    assert result.steady_warnings == []


def test_bodies_are_narrowed_and_share_their_weights(tmp_path):
    def branch(name, kind):
        nodes = [
            helper.make_node("MatMul", ["x", "w"], [f"{name}_product"], name),
            helper.make_node(kind, [f"{name}_product"], [f"{name}_y"]),
        ]
        return helper.make_graph(nodes, name, [], [port(f"{name}_y", np.float32, ["batch", 128])])

    net = Net()
    choice = helper.make_node("If", ["flag"], ["y"], then_branch=branch("a", "Relu"), else_branch=branch("b", "Tanh"))
    rows = (np.float32, ["batch", 128])
    weights = {"w": net.normal(128, 128, scale=0.1)}
    model = make_model([choice], {"x": rows, "flag": (np.bool_, [1])}, {"y": rows}, weights)
    data = {"x": net.normal(8, 128), "flag": np.ones(8, bool)}
    result = narrow(tmp_path, model, data)
    assert result.precisions == {"a": "fp16", "b": "fp16"}
    assert result.ratio < 0.52
    for flag in (False, True):
        assert result.sqnr_db({"x": data["x"], "flag": np.array([flag])}) > 50


@pytest.mark.parametrize(
    "config", [{"precision": "int8"}, {"precision": "int8", "format": "qoperator"}, {"precision": "int8-dynamic"}]
)
@pytest.mark.parametrize("build", [residual_network, transformer])
def test_the_rest_changes_no_code_and_no_integer_kernel(tmp_path, build, config):
    def codes(result):
        return {name: array.tobytes() for name, array in result.weights.items() if array.dtype == np.int8}

    def integer_kernels(result):
        marks = ("QLinear", "QGemm", "Integer", "QuantizeMatMul")
        return sum(count for kind, count in result.operators_in_ort().items() if any(mark in kind for mark in marks))

    model, data = build()
    plain = quantize(tmp_path, model, data, **config)
    result = quantize(tmp_path, model, data, rest="fp16", **config)
    assert codes(result) == codes(plain)
    assert integer_kernels(result) == integer_kernels(plain) > 0
    assert build is residual_network or F16 in types_of(result).values()
    assert result.sqnr_db(data) > plain.sqnr_db(data) - 1


def test_a_search_narrows_what_it_keeps_and_its_plan_replays(tmp_path):
    model, data = transformer()
    searched = quantize(tmp_path, model, data, rest="fp16", budget={"min_sqnr_db": 48})
    assert "fp16" in searched.precisions.values()
    assert quantize(tmp_path, model, data, rest="fp16", plan=searched.report["plan"]).model == searched.model


def test_narrowing_before_int8_fails_where_narrowing_after_it_does_not(tmp_path):
    """Half the channels have weights that float16 rounds to 0, and a later gain makes them count like the rest."""
    net = Net()
    gains = np.where(np.arange(64) % 2, 1e4, 1e-4).astype(np.float32)
    product = net.op("MatMul", "x", net.normal(64, 64, scale=1e-4) / gains, name="faint")
    data = {"x": net.normal(64, 64, scale=100)}
    model = net.model(data, net.op("Tanh", net.op("Mul", net.op("Relu", product), gains)))
    assert quantize(tmp_path, model, data, precision="int8", rest="fp16").sqnr_db(data) > 28

    opposite = quantize(tmp_path, narrow(tmp_path, model, data).model, data, precision="int8")
    assert opposite.precisions == {"faint": "int8"}
    assert sqnr_db(run_ort(model, data)[0], run_ort(opposite.model, data)[0]) < 10


def half_precision_source(width=128):
    net = Net()
    x = net.op("MatMul", "x", net.normal(width, width, scale=0.1).astype(np.float16), name="first")
    x = net.op("Mul", net.op("Tanh", x, name="between"), np.float16(2))
    x = net.op("MatMul", x, net.normal(width, width, scale=0.1).astype(np.float16), name="second")
    data = {"x": net.normal(32, 16, width).astype(np.float16)}
    return net.model(data, x), data


def test_the_rest_fp32_widens_a_source(tmp_path):
    model, data = half_precision_source()
    result = quantize(tmp_path, model, data, precision="keep", rest="fp32")
    assert [types_of(result)[name] for name in ("first", "between", "second")] == [F32] * 3
    assert result.model.graph.input == model.graph.input
    assert result.operators["Cast"] == 2
    assert result.sqnr_db(data) > 55


@pytest.mark.parametrize("precision", ["int8", "w8", "auto"])
def test_a_float16_source_is_quantized_and_the_rest_keeps_its_type(tmp_path, precision):
    model, data = half_precision_source()
    result = quantize(tmp_path, model, data, precision=precision, layers=[{"match": "second", "precision": "keep"}])
    assert result.precisions["first"] != "keep" == result.precisions["second"]
    assert [types_of(result)[name] for name in ("between", "second")] == [F16] * 2
    assert result.operators["Cast"] <= 3
    assert result.sqnr_db(data) > 30


@pytest.mark.parametrize("config", [{"precision": "int8", "target": "tensorrt"}, {"precision": "w8a16"}])
def test_a_failed_allocation_in_widening_or_narrowing_is_a_clean_error(tmp_path, config):
    tool = Path(QUANTD).resolve().parent / "tests" / "unit" / "strain_job"
    if not tool.exists():
        pytest.skip("strain_job is not built")
    model, data = half_precision_source(width=16)
    config = config | {"layers": [{"match": "second", "precision": "fp16"}]}
    quantize(tmp_path, model, {"x": data["x"][:2]}, **config)
    command = [tool, "source.onnx", "calibration.npz", json.dumps(config), "result.onnx", "17"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    assert int(done.stdout) > 100
