"""The target tensorrt, the precision w8a16, and the combinations that are refused."""

import os
from pathlib import Path

import numpy as np
import onnx
import pytest

from quantizing import Net, Result, quantize, residual_network, run_job, transformer
from support import quantd
from tensorrt_rules import violations

ZOO = Path(os.environ.get("QD_LAB", Path.home() / ".cache/quantd-lab")) / "zoo"
SMALL_CASES = ["magika", "efficientnet"]
LARGE_CASES = ["resnet18", "resnet50", "ocr", "minilm", "distilbert", "vit", "distilgpt2"]


def tied_table():
    net = Net()
    table = net.weight(net.normal(200, 32))
    hidden = net.op("Tanh", net.op("Gather", table, "ids", name="embed"))
    logits = net.op("MatMul", hidden, net.op("Transpose", table), name="head")
    data = {"ids": net.random.integers(0, 200, (32, 6))}
    return net.model(data, logits), data


def one_of_each():
    net = Net()
    image = net.op("AveragePool", net.conv("x", 4, 16), kernel_shape=[3, 3], strides=[2, 2], ceil_mode=1)
    image = net.op("ConvTranspose", image, net.normal(16, 8, 2, 2, scale=0.2), net.normal(8))
    features = net.op("Gemm", net.op("Flatten", image), net.normal(200, 32, scale=0.05), net.normal(32))
    joined = net.op("Add", net.op("Relu", features), net.op("Gather", net.normal(50, 32), "ids"))
    data = {"x": net.normal(32, 4, 8, 8), "ids": net.random.integers(0, 50, 32)}
    return net.model(data, net.op("Softmax", net.dense(joined, 32, 16))), data


MODELS = [residual_network, transformer, tied_table, one_of_each]


@pytest.mark.parametrize("build", MODELS)
@pytest.mark.parametrize("config", [{"precision": "int8"}, {"precision": "w8"}, {"precision": "int8", "rest": "fp16"}])
def test_a_result_for_tensorrt_follows_its_rules(tmp_path, build, config):
    model, data = build()
    result = quantize(tmp_path, model, data, target="tensorrt", **config)
    assert violations(result.model) == []
    assert (result.operators["QuantizeLinear"] > 0) == (config["precision"] == "int8")
    assert result.ratio < 0.45
    assert result.sqnr_db(data) > 24


def test_the_checker_finds_each_fault_of_results_for_the_cpu(tmp_path):
    faults = set()
    for precision in ("int8", "int8-dynamic"):
        faults |= {fault for _, fault in violations(quantize(tmp_path, *one_of_each(), precision=precision).model)}
    assert faults >= {
        "codes are uint8",
        "a zero point is not 0",
        "a bias is quantized",
        "a shield",
        "it reads codes",
        "not QDQ",
    }


def test_weights_for_tensorrt_do_not_saturate_in_onnx_runtime(tmp_path):
    net = Net()
    x = net.op("Conv", "x", np.abs(net.normal(8, 32, 1, 1, scale=0.1)) + 1, net.normal(8))
    data = {"x": net.random.random((32, 32, 4, 4), np.float32)}
    result = quantize(tmp_path, net.model(data, net.conv(x, 8, 8)), data, precision="int8", target="tensorrt")
    assert result.sqnr_db(data) > 30


def test_a_residual_sum_for_tensorrt_reads_the_codes_that_are_there(tmp_path):
    graph = quantize(tmp_path, *residual_network(), precision="int8", target="tensorrt").model.graph
    makers = {node.output[0]: node.op_type for node in graph.node}
    residual = next(node for node in graph.node if node.name == "residual")
    assert [makers[name] for name in residual.input] == ["DequantizeLinear", "Conv"]


def test_a_search_for_tensorrt_uses_only_what_that_runs(tmp_path):
    result = quantize(tmp_path, *transformer(), target="tensorrt", budget={"min_sqnr_db": 42})
    assert len(result.report["search"]["trials"]) > 1
    assert all("int8-dynamic" not in trial["layers"] for trial in result.report["search"]["trials"])
    assert violations(result.model) == []


@pytest.mark.parametrize("case", SMALL_CASES + LARGE_CASES)
def test_the_zoo_follows_the_rules_of_tensorrt(tmp_path, case):
    source = ZOO / case / "model.onnx"
    if not source.exists():
        pytest.skip(f"the zoo has no {case}: set QD_LAB")
    if case in LARGE_CASES and not os.environ.get("QD_WHOLE_ZOO"):
        pytest.skip(f"{case} is slow: set QD_WHOLE_ZOO=1")
    model = onnx.load(source)
    with np.load(ZOO / case / "calib.npz") as arrays:
        data = {port.name: arrays[port.name][:4] for port in model.graph.input if port.name in arrays}
    np.savez(tmp_path / "calibration.npz", **data)
    config = '{"precision": "int8", "target": "tensorrt"}'
    files = ["--calibration", tmp_path / "calibration.npz", "-o", tmp_path / "result.onnx"]
    quantd("quantize", source, "--config", config, "--threads", 1, *files)
    result = Result(model, onnx.load(tmp_path / "result.onnx"), {}, tmp_path)
    assert violations(result.model) == []
    assert result.operators["QuantizeLinear"] > 0
    assert result.sqnr_db({name: array[:1] for name, array in data.items()}) > 5


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"target": "tensorrt", "precision": "int8-dynamic"}, "cannot run 'int8-dynamic'; use 'int8', or target 'cpu'"),
        ({"target": "tensorrt", "layers": [{"op": "Conv", "precision": "w8a16"}]}, "cannot run 'w8a16'; use 'int8'"),
        ({"target": "tensorrt", "format": "qoperator"}, "cannot run format 'qoperator'; use 'qdq'"),
        ({"precision": "bf16"}, "target 'cpu' cannot run 'bf16'; use 'fp16', or target 'quantd'"),
        ({"rest": "bf16"}, "target 'cpu' cannot run 'bf16'"),
        ({"precision": "w8a16", "format": "qoperator"}, "use format 'qdq'"),
        ({"precision": "w8a16"}, "'w8a16' needs calibration data"),
    ],
)
def test_what_a_target_cannot_run_is_refused(tmp_path, config, message):
    assert message in run_job(tmp_path, residual_network()[0], status=1, **config).stderr


def activation_types(result):
    quantizers = [node for node in result.model.graph.node if node.op_type == "QuantizeLinear"]
    return {result.weights[node.input[2]].dtype.name for node in quantizers}


@pytest.mark.parametrize("build", MODELS)
def test_w8a16_is_as_close_as_its_weights_allow(tmp_path, build):
    model, data = build()
    weights_alone = quantize(tmp_path, model, data, data, precision="w8").report["fidelity"]["outputs"]
    result = quantize(tmp_path, model, data, data, precision="w8a16")
    assert activation_types(result) == {"int16"}
    assert result.model.opset_import[0].version == 21
    assert set(result.precisions.values()) - {"w8"} == {"w8a16"}
    assert result.sqnr_db(data) > min(each["sqnr_db"] for each in weights_alone.values()) - 5


@pytest.mark.parametrize(("usual", "other"), [("int8", "w8a16"), ("w8a16", "int8")])
def test_w8a16_mixes_with_int8(tmp_path, usual, other):
    model, data = residual_network()
    result = quantize(tmp_path, model, data, precision=usual, layers=[{"match": "widen", "precision": other}])
    assert result.precisions == dict.fromkeys(["stem", "narrow", "last", "head"], usual) | {"widen": other}
    assert activation_types(result) == {"uint8", "int16"}
    assert result.sqnr_db(data) > 28


def test_a_bias_too_large_for_int32_stays_float_in_w8a16(tmp_path):
    net = Net()
    x = net.op("Conv", "x", net.normal(8, 4, 1, 1, scale=1e-3), np.full(8, 5, np.float32), name="faint")
    data = {"x": net.normal(32, 4, 6, 6)}
    result = quantize(tmp_path, net.model(data, net.conv(x, 8, 8, name="usual")), data, precision="w8a16")
    biases = {node.name: node.input[2] for node in result.model.graph.node if node.op_type == "Conv"}
    assert result.weights[biases["faint"]].dtype == np.float32
    assert biases["usual"] not in result.weights
    assert result.sqnr_db(data) > 35
