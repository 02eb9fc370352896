"""Jobs on well-behaved models: precisions, rules, the report, and what is refused."""

import hashlib

import numpy as np
import onnx
import pytest
from onnx import helper

from quantizing import Net, quantize, residual_network, run_job, transformer
from support import run_ort, run_quantd, sqnr_db


@pytest.mark.parametrize("build", [residual_network, transformer])
@pytest.mark.parametrize("precision", ["int8", "int8-dynamic", "w8"])
def test_each_precision_is_small_and_close(tmp_path, build, precision):
    model, data = build()
    result = quantize(tmp_path, model, data, precision=precision)
    assert result.ratio < 0.36
    assert 30 < result.sqnr_db(data) < 70


@pytest.mark.parametrize("build", [residual_network, transformer])
def test_keep_changes_nothing(tmp_path, build):
    model, data = build()
    result = quantize(tmp_path, model, data, precision="keep")
    assert set(result.precisions.values()) == {"keep"}
    assert result.sqnr_db(data) > 100


def test_auto_calibrates_if_it_can(tmp_path):
    model, data = residual_network()
    searched = quantize(tmp_path, model, data)
    assert {searched.precisions[name] for name in ("stem", "widen", "narrow", "last")} == {"int8"}
    assert searched.report["budget"]["limits"] == {"min_sqnr_db": 20, "max_kl": 0.02}

    blind = quantize(tmp_path, model)
    assert set(blind.precisions.values()) == {"w8"}
    assert blind.report["fidelity"] is blind.report["budget"] is blind.report["search"] is None
    assert blind.report["latency_ms"] == {"source": None, "result": None}
    assert blind.warns("has not been run")


def test_onnx_runtime_runs_the_results_as_integers(tmp_path):
    fused = quantize(tmp_path, *residual_network(), precision="int8").operators_in_ort()
    assert (fused["QLinearConv"], fused["QLinearAdd"], fused["QGemm"]) == (4, 1, 1)
    fused = quantize(tmp_path, *transformer(), precision="int8").operators_in_ort()
    assert fused["MatMulIntegerToFloat"] + fused["QLinearMatMul"] + fused["QGemm"] == 8


@pytest.mark.parametrize("kind", ["Gemm", "MatMul"])
@pytest.mark.parametrize("spread", [1, 100])
def test_onnx_runtime_runs_a_perceptron_as_integers(tmp_path, kind, spread):
    net = Net()
    sizes = np.geomspace(1, spread, 32, dtype=np.float32)
    x = "x"
    for _ in range(3):
        weights, bias = net.normal(32, 32, scale=0.2) * sizes / sizes[:, None], net.normal(32)
        x = net.op("Gemm", x, weights, bias) if kind == "Gemm" else net.op("Add", net.op("MatMul", x, weights), bias)
        x = net.op("Relu", x)
    data = {"x": net.normal(64, 32) * sizes}
    result = quantize(tmp_path, net.model(data, x), data, precision="int8")
    fused = result.operators_in_ort()
    assert fused["QGemm"] + fused["MatMulIntegerToFloat"] == 3
    assert result.sqnr_db(data) > 28


def test_onnx_runtime_runs_a_model_of_fixed_shapes_as_integers(tmp_path):
    model, data = transformer()
    for port in (*model.graph.input, *model.graph.output):
        port.type.tensor_type.shape.dim[0].dim_value = 1
    fused = quantize(tmp_path, model, data, precision="int8").operators_in_ort()
    assert fused["MatMulIntegerToFloat"] + fused["QLinearMatMul"] == 8


def test_a_transformers_stream_stays_float(tmp_path):
    result = quantize(tmp_path, *transformer(), precision="int8")
    restored = {node.output[0] for node in result.model.graph.node if node.op_type == "DequantizeLinear"}
    assert {node.op_type for node in result.model.graph.node if restored & set(node.input)} == {"MatMul"}
    assert result.precisions["embed"] == "w8"
    assert result.precisions["scores"] == result.precisions["mix"] == "int8"


@pytest.mark.parametrize("precision", ["int8", "int8-dynamic"])
def test_weights_are_pair_safe(tmp_path, precision):
    model, data = residual_network() if precision == "int8" else transformer()
    result = quantize(
        tmp_path, model, data, precision=precision, layers=[{"op": "Gemm", "precision": "keep"}] * (precision == "int8")
    )
    matrices = [codes.astype(int) for codes in result.weights.values() if codes.dtype == np.int8 and codes.ndim > 1]
    assert len(matrices) >= 4
    for codes in matrices:
        if len(codes) == 500:
            continue  # The embedding table is never multiplied.
        by_tap = codes.transpose(0, 2, 3, 1) if codes.ndim == 4 else codes.T
        for runs in (by_tap, by_tap.reshape(len(by_tap), -1)):
            sums = runs[..., 0:-1:2] + runs[..., 1::2]
            assert 120 <= np.abs(sums).max() <= 128


def test_rounding_keeps_the_outputs_means(tmp_path):
    net = Net()
    weights = net.normal(512, 64)
    data = {"x": 1 + net.normal(64, 512, scale=0.2)}
    result = quantize(tmp_path, net.model(data, net.op("MatMul", "x", weights)), data, precision="int8")
    codes, scales = result.weights["w0_codes"], result.weights["w0_scales"]
    gains = result.weights.get("x_smoothing", np.ones(512))[:, None]
    scales = scales * gains
    nearest = np.round(weights / scales)
    drifts = [np.square((each * scales - weights).sum(0)).mean() for each in (codes, nearest)]
    assert drifts[0] < drifts[1] / 10


def test_the_last_rule_wins(tmp_path):
    model, data = residual_network()
    rules = [
        {"op": "Conv", "precision": "w8"},
        {"match": "[wn]*", "precision": "int8"},
        {"match": "narrow", "op": "Conv", "precision": "keep"},
    ]
    result = quantize(tmp_path, model, data, precision="int8-dynamic", layers=rules)
    assert result.precisions == {"stem": "w8", "widen": "int8", "narrow": "keep", "last": "w8", "head": "int8-dynamic"}
    assert result.sqnr_db(data) > 30


@pytest.mark.parametrize("precision", ["keep", "w8"])
def test_a_layer_between_int8_ones_stays_float_in_onnx_runtime(tmp_path, precision):
    net = Net()
    x = "x"
    for name in ("first", "before", "middle", "after"):
        x = net.op("Relu", net.conv(x, 8, 8, name=name))
    data = {"x": net.normal(16, 8, 6, 6)}
    model = net.model(data, net.conv(x, 8, 8))
    result = quantize(tmp_path, model, data, precision="int8", layers=[{"match": "middle", "precision": precision}])
    # Only "first" and "after" give codes: 8 bits stop before a float layer, as they do before an output.
    assert result.operators_in_ort()["QLinearConv"] == 2
    rounded = {node.input[0] for node in result.model.graph.node if node.op_type == "QuantizeLinear"}
    (middle,) = (node for node in result.model.graph.node if node.name == "middle")
    (source,) = (node for node in result.model.graph.node if middle.input[0] in node.output)
    assert source.op_type == "Relu"
    assert source.input[0] not in rounded


def test_a_rule_can_keep_a_sum_out_of_8_bits(tmp_path):
    rules = [{"match": "residual", "precision": "keep"}, {"match": "last", "precision": "keep"}]
    result = quantize(tmp_path, *residual_network(), precision="int8", layers=rules)
    assert result.operators_in_ort()["QLinearAdd"] == 0


def test_a_rule_that_can_have_no_effect_is_pointed_out(tmp_path):
    assert quantize(tmp_path, *residual_network(), layers=[{"op": "Flatten", "precision": "w8"}]).warns("layers[0]")


def test_the_report_agrees_with_an_independent_measurement(tmp_path):
    model, data = residual_network()
    validation = {"x": Net(1).normal(20, 3, 12, 12)}
    result = quantize(tmp_path, model, data, validation, precision="int8", batch_size=3)
    want, got = run_ort(model, validation)[0], run_quantd(result.model, validation, tmp_path)[0]
    log_p, log_q = (z - np.log(np.exp(z).sum(-1, keepdims=True)) for z in (want.astype(float), got.astype(float)))
    cosines = (want * got).sum(-1) / np.linalg.norm(want, axis=-1) / np.linalg.norm(got, axis=-1)

    report = result.report
    assert (report["fidelity"]["samples"], report["fidelity"]["held_out"]) == (20, True)
    assert report["fidelity"]["outputs"]["head_out"] == {
        "sqnr_db": pytest.approx(sqnr_db(want, got), abs=0.05),
        "cosine": pytest.approx(cosines.mean(), abs=1e-6),
        "top1_agreement": pytest.approx(np.mean(want.argmax(-1) == got.argmax(-1))),
        "kl": pytest.approx((np.exp(log_p) * (log_p - log_q)).sum(-1).mean(), rel=0.02),
    }
    assert report["size"]["result_bytes"] == (tmp_path / "result.onnx").stat().st_size
    assert report["inputs"]["model"] == hashlib.sha256((tmp_path / "source.onnx").read_bytes()).hexdigest()
    assert all(30 < layer["sqnr_db"] < 70 and layer["reason"] for layer in report["layers"])
    assert [layer["name"] for layer in report["plan"]["layers"]] == list(result.precisions)


def test_padding_does_not_count_in_the_report(tmp_path):
    model, data = transformer()
    result = quantize(tmp_path, model, data, data, precision="int8", batch_size=48)
    real = data["attention_mask"].astype(bool)
    want, got = run_ort(model, data)[0], run_quantd(result.model, data, tmp_path)[0]
    (figures,) = result.report["fidelity"]["outputs"].values()
    assert figures["sqnr_db"] == pytest.approx(sqnr_db(want[real], got[real]), abs=0.002)
    assert "kl" not in figures


def test_held_out_samples_shape_nothing(tmp_path):
    model, data = residual_network(samples=32)
    first = quantize(tmp_path, model, data, precision="int8")
    data["x"][7::8] *= 50
    second = quantize(tmp_path, model, data, precision="int8")
    assert first.model == second.model
    assert second.report["fidelity"]["samples"] == 4
    assert second.warns("far from the source")


def test_a_lone_sample_is_said_to_flatter(tmp_path):
    result = quantize(tmp_path, *residual_network(samples=1), precision="int8")
    assert result.report["fidelity"]["held_out"] is False
    assert result.warns("flattered")


@pytest.mark.parametrize("build", [residual_network, transformer])
def test_the_threads_do_not_change_the_bytes(tmp_path, build):
    model, data = build()
    results = [quantize(tmp_path, model, data, options=["--threads", count]).model for count in (1, 3)]
    assert results[0] == results[1]


@pytest.mark.parametrize(
    ("config", "cause"),
    [
        ({"precison": "int8"}, "the nearest is 'precision'"),
        ({"precision": "int7"}, "unknown precision 'int7'"),
        ({"precision": 8}, "must be a string"),
        ({"device": "tpu"}, "'tpu'"),
        ({"budget": {"min_sqnr_db": 20}}, "a budget needs data"),
        ({"batch_size": 0}, "'batch_size'"),
        ({"tags": [1]}, "'tags'"),
        ({"layers": {}}, "must be a list"),
        ({"layers": [{"match": "stem"}]}, "layers[0]: a rule needs 'precision'"),
        ({"layers": [{"name": "stem", "precision": "keep"}]}, "unknown key 'name'"),
        ({"layers": [{"match": "narow", "precision": "keep"}]}, "the nearest are 'narrow'"),
        ({"layers": [{"op": "Cnov", "precision": "keep"}]}, "the nearest are 'Conv'"),
        ({"precision": "int8"}, "needs calibration data"),
        ({"layers": [{"match": "stem", "precision": "int8"}]}, "needs calibration data"),
    ],
)
def test_a_bad_config_is_refused_with_its_cause(tmp_path, config, cause):
    assert cause in run_job(tmp_path, residual_network()[0], status=1, **config).stderr
    assert not (tmp_path / "result.onnx").exists()


@pytest.mark.parametrize("sample", [3, 7])
def test_an_index_out_of_range_names_its_sample_and_writes_nothing(tmp_path, sample):
    model, data = transformer()
    data["input_ids"][sample, 2] = 500
    message = run_job(tmp_path, model, data, status=1).stderr
    assert f"calibration sample {sample}" in message
    assert "500" in message
    assert not (tmp_path / "result.onnx").exists()


def test_a_late_failure_leaves_an_earlier_result_alone(tmp_path):
    model, data = transformer(samples=64)
    validation = {name: array.copy() for name, array in data.items()}
    validation["input_ids"][63, 0] = -501
    (tmp_path / "result.onnx").write_bytes(b"earlier")
    assert "validation sample 63" in run_job(tmp_path, model, data, validation, status=1).stderr
    assert (tmp_path / "result.onnx").read_bytes() == b"earlier"
    assert not list(tmp_path.glob("*result.onnx?*"))


def test_every_unsupported_operator_is_named(tmp_path):
    model, _ = residual_network()
    for index, kind in ((1, "Frobnicate"), (4, "Twiddle")):
        model.graph.node[index].op_type = kind
        model.graph.node[index].domain = "com.example"
    model.opset_import.append(helper.make_opsetid("com.example", 1))
    assert "com.example:Frobnicate, com.example:Twiddle" in run_job(tmp_path, model, status=1).stderr


def test_data_that_fits_the_inputs_but_not_the_layers_is_refused(tmp_path):
    net = Net()
    model = net.model({"x": net.normal(1, 16)}, net.dense("x", 16, 4))
    model.graph.input[0].CopyFrom(helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, ["batch", "width"]))
    assert "[1, 15] and [16, 4]" in run_job(tmp_path, model, {"x": net.normal(8, 15)}, status=1).stderr
