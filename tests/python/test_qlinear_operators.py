"""The operators that ONNX Runtime's quantizer writes in its own domain, against ONNX Runtime, fused and not."""

import json

import numpy as np
import onnx
import pytest
from onnx import helper

from operator_cases import random_array
from support import make_model, ports_of, quantd, run_ort, run_quantd


def microsoft_model(op, inputs, fed, dtype, **attributes):
    """The slots in `fed` are inputs of the model, and the others constants. None marks an omitted one."""
    arrays = {f"in{slot}": np.asarray(array) for slot, array in enumerate(inputs) if array is not None}
    names = ["" if array is None else f"in{slot}" for slot, array in enumerate(inputs)]
    feed = {f"in{slot}": arrays.pop(f"in{slot}") for slot in fed}
    node = helper.make_node(op, names, ["y"], domain="com.microsoft", **attributes)
    model = make_model([node], ports_of(feed), {"y": (dtype, None)}, arrays)
    model.opset_import.append(helper.make_opsetid("com.microsoft", 1))
    return model, feed


@pytest.fixture
def check(tmp_path):
    """Codes may be one off where ONNX Runtime rounds in another order, but few of them."""

    def run(op, inputs, fed, dtype, lowered=None, **attributes):
        model, feed = microsoft_model(op, inputs, fed, dtype, **attributes)
        (want,) = run_ort(model, feed, optimize=False)
        assert np.ptp(want.astype(float)) > 0
        for options in [["--no-fusion"], []]:
            (got,) = run_quantd(model, feed, tmp_path, *options)
            assert (got.dtype, got.shape) == (want.dtype, want.shape)
            if dtype == np.float32:
                np.testing.assert_allclose(got, want, 1e-5, 1e-5)
            else:
                np.testing.assert_allclose(got.astype(int), want, 0, 1)
                assert np.mean(got != want) < 0.02
        if lowered:
            files = tmp_path / "run.onnx", "--inputs", tmp_path / "in.npz"
            profile = json.loads(quantd("bench", *files, "--seconds", 0.001, "--threads", 1, "--profile").stdout)
            assert sorted(row["op"].removeprefix("quantd:") for row in profile["profile"]) == sorted(lowered.split())

    return run


@pytest.fixture(params=[np.uint8, np.int8])
def dtype(request):
    return request.param


def coding(rng, dtype, scale):
    return [np.float32(scale * rng.uniform(0.9, 1.1)), dtype(np.iinfo(dtype).min + rng.integers(100, 150))]


def operand(rng, dtype, *shape):
    return [random_array(rng, dtype, shape), *coding(rng, dtype, 0.02)]


def small_weights(rng, *shape):
    """Within 7 bits, on which ONNX Runtime's kernels cannot saturate."""
    return rng.integers(-64, 64, shape, np.int8)


@pytest.mark.parametrize("op", ["Add", "Mul"])
def test_binary(op, dtype, rng, check):
    inputs = operand(rng, dtype, 3, 20, 9) + operand(rng, dtype, 20, 1) + coding(rng, dtype, 0.04)
    check(f"QLinear{op}", inputs, [0, 3], dtype, f"{op}Codes")
    check(f"QLinear{op}", inputs, range(8), dtype)


@pytest.mark.parametrize("options", [[], ["--no-fusion"]])
@pytest.mark.parametrize("is_declared", [True, False])
def test_omitted_zero_points_are_zero(options, is_declared, dtype, rng, tmp_path):
    a, b = random_array(rng, dtype, (2, 50))
    one = np.float32(1)
    model, feed = microsoft_model("QLinearAdd", [a, one, None, b, one, None, 2 * one], [0], dtype)
    if not is_declared:
        model.graph.input[0].type.tensor_type.ClearField("shape")
    (got,) = run_quantd(model, feed, tmp_path, *options)
    np.testing.assert_array_equal(got, np.rint((a.astype(int) + b) / 2).astype(dtype), strict=True)


@pytest.mark.parametrize(("op", "attributes"), [("Sigmoid", {}), ("LeakyRelu", {}), ("LeakyRelu", {"alpha": 0.3})])
def test_activations(op, attributes, dtype, rng, check):
    inputs = operand(rng, dtype, 7, 99) + coding(rng, dtype, 0.01)
    check(f"QLinear{op}", inputs, [0], dtype, "Lookup", **attributes)


def test_concat(dtype, rng, check):
    parts = [operand(rng, dtype, 2, size, 30) for size in (3, 1, 4)]
    inputs = parts[0][1:] + parts[0] + parts[1] + parts[2]
    check("QLinearConcat", inputs, [2, 5, 8], dtype, "Lookup Lookup Concat", axis=-2)


def test_where(dtype, rng, check):
    inputs = [rng.random((9, 40)) < 0.5, *operand(rng, dtype, 9, 40), *operand(rng, dtype, 40)]
    check("QLinearWhere", inputs + coding(rng, dtype, 0.03), [0, 1, 4], dtype, "Lookup Lookup Where")


@pytest.mark.parametrize(("opset", "axis"), [(13, -1), (13, 1), (11, 1), (11, 2)])
def test_softmax(opset, axis, dtype, rng, check):
    inputs = [*operand(rng, dtype, 30, 4, 5), np.float32(1 / 256), dtype(np.iinfo(dtype).min)]
    check("QLinearSoftmax", inputs, [0], dtype, opset=opset, axis=axis)


@pytest.mark.parametrize(("axes", "keepdims"), [([2, 3], 1), ([-1, -2], 0), ([1], 0)])
@pytest.mark.parametrize("options", [[], ["--no-fusion"]])
def test_mean(axes, keepdims, options, dtype, rng, tmp_path):
    """ONNX Runtime defines this operator, but has no kernel for it."""
    codes, scale, zero_point, *result = inputs = operand(rng, dtype, 2, 7, 5, 3) + coding(rng, dtype, 0.02)
    model, feed = microsoft_model("QLinearReduceMean", inputs, [0], dtype, axes=axes, keepdims=keepdims)
    (got,) = run_quantd(model, feed, tmp_path, *options)
    means = (codes.astype(float) - zero_point).mean(tuple(axes), keepdims=bool(keepdims)) * scale
    assert (got.dtype, got.shape) == (dtype, means.shape)
    np.testing.assert_allclose(got, means / result[0] + result[1], 0, 0.501)


@pytest.mark.parametrize("transposes", [0, 1])
@pytest.mark.parametrize("by_column", [False, True])
def test_gemm(transposes, by_column, rng, check):
    spread = (17,) if by_column else ()
    a = operand(rng, np.uint8, 30, 30)
    b = [small_weights(rng, *[(30, 17), (17, 30)][transposes]), np.float32(rng.uniform(0.01, 0.02, spread))]
    inputs = [*a, *b, np.zeros(spread, np.int8), rng.integers(-9999, 9999, 17, np.int32), *coding(rng, np.uint8, 0.05)]
    check("QGemm", inputs, [0], np.uint8, "IntegerMatMul", transB=transposes, alpha=0.5)
    check("QGemm", inputs[:6], [0], np.float32, "IntegerMatMul", transB=transposes)
    inputs[6] = rng.integers(-9999, 9999, (30, 1), np.int32)
    check("QGemm", inputs[:7], [0, 3], np.float32, transA=1, transB=transposes)


@pytest.mark.parametrize("spread", [(), (17,)])
def test_products_with_float_results(spread, rng, check):
    codes, scale, zero_point = operand(rng, np.uint8, 2, 5, 30)
    weights, bias = small_weights(rng, 30, 17), np.float32(rng.normal(0, 1, 17))
    scales, zero_points = np.float32(rng.uniform(0.01, 0.02, spread)), small_weights(rng, *spread) // 8
    inputs = [codes, weights, scale, scales, zero_point, zero_points, bias]
    check("MatMulIntegerToFloat", inputs, [0, 2, 4], np.float32, "IntegerMatMul")
    check("MatMulIntegerToFloat", inputs[:4], [0, 1], np.float32, "IntegerMatMul")
    inputs = [np.float32(rng.normal(0, 1, (2, 5, 30))), weights, scales, zero_points, bias]
    check("DynamicQuantizeMatMul", inputs, [0], np.float32, "DynamicQuantizeLinear IntegerMatMul")


@pytest.mark.parametrize("dtype", [np.uint8, np.int16])
def test_quantize_and_dequantize(dtype, rng, check):
    by_row = [np.float32([0.01, 0.02, 0.03]), np.array([1, 50, 99], dtype)]
    check("QuantizeLinear", [np.float32(rng.normal(0, 1, (3, 50))), *by_row], [0], dtype, "QuantizeLinear", axis=0)
    check("DequantizeLinear", [random_array(rng, dtype, (3, 50)), *by_row], [0], np.float32, axis=0)


CODES = [np.zeros(2, np.uint8), np.float32(1), np.uint8(0)]


@pytest.mark.parametrize(
    ("op", "inputs", "attributes", "message"),
    [
        ("QLinearAdd", CODES + CODES, {}, "input 6 may not be omitted"),
        ("QLinearAdd", [*CODES, np.zeros(3, np.uint8), *CODES[1:], *CODES[1:]], {}, "broadcast"),
        ("QLinearSigmoid", [np.float32([1]), *CODES[1:], *CODES[1:]], {}, "float32"),
        ("QLinearConcat", CODES[1:] + CODES + CODES[:2], {"axis": 0}, "a scale and a zero point"),
        ("QLinearSoftmax", CODES + CODES[1:], {"opset": 11, "axis": 2**63 - 1}, "axis"),
        ("QGemm", CODES + CODES, {"transA": 2}, "transA"),
    ],
)
@pytest.mark.parametrize("options", [[], ["--no-fusion"]])
def test_refusals(op, inputs, attributes, message, options, tmp_path):
    model, feed = microsoft_model(op, inputs, [0], np.uint8, **attributes)
    onnx.save(model, tmp_path / "bad.onnx")
    np.savez(tmp_path / "in.npz", **feed)
    files = tmp_path / "bad.onnx", "--inputs", tmp_path / "in.npz", "-o", tmp_path / "out.npz"
    assert message in quantd("run", *files, *options, status=1).stderr
