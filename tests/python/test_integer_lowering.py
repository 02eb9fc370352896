"""The rewrites that keep codes as codes. Each test says what must run, and the results must be those of --no-fusion."""

import numpy as np
import pytest
from onnx import TensorProto

from test_fusions import CODED_DB, Net

EXACT_DB = 200
LAYOUT = {"ChannelsLast", "ChannelsFirst"}


@pytest.fixture
def net(tmp_path):
    return Net(tmp_path)


def check(net, outputs, operators, least_db=EXACT_DB):
    """Leaves aside the changes of layout."""
    ran = [op.removeprefix("com.microsoft:") for op in net.check(outputs, least_db=least_db) if op not in LAYOUT]
    assert sorted(ran) == sorted(operators.split())


def coded_number(net, number):
    return net("DequantizeLinear", np.uint8(200), number / 200)


# Tables


def gelu_quantized_throughout(net, x):
    erf = net.qdq(net("Erf", net("Div", x, 1.4142)), 0.008)
    product = net("Mul", x, net.qdq(net("Add", erf, coded_number(net, 1)), 0.008, np.uint8(0)))
    return net("Mul", net.qdq(product), coded_number(net, 0.5))


CHAINS = {
    "requantize": lambda net, x: x,
    "sigmoid": lambda net, x: net("Sigmoid", x),
    "silu": lambda net, x: net("Mul", x, net("Sigmoid", x)),
    "hard_swish": lambda net, x: net("Div", net("Mul", x, net("Clip", net("Add", x, 3), 0, 6)), 6),
    "choice": lambda net, x: net("Where", net("Less", x, np.float32([[0.3]])), net("Neg", x), net("Sqrt", x)),
    "not_a_number": lambda net, x: net("Log", x),
    "gelu": gelu_quantized_throughout,
}


@pytest.mark.parametrize("chain", CHAINS)
@pytest.mark.parametrize(("source", "result"), [(np.uint8(120), np.int8(-9)), (np.int8(3), np.uint8(70))])
def test_a_function_of_one_code_is_a_table(net, chain, source, result):
    x = net.qdq(net.input(50, 61), 0.02, source)
    check(net, net.qdq(CHAINS[chain](net, x), 0.013, result), "Quantize Lookup Dequantize")


def test_a_value_inside_a_table_may_have_other_readers(net):
    inner = net("Tanh", net.qdq(net.input(99)))
    check(net, [inner, net.qdq(net("Exp", inner))], "Quantize Dequantize Tanh Lookup Dequantize")


def test_what_depends_on_more_than_one_code_is_no_table(net):
    x = net.qdq(net.input(4, 9))
    by_column = net.qdq(net.input(4, 9), np.linspace(0.02, 0.07, 9, dtype=np.float32), np.zeros(9, np.int8))
    results = [
        net("Max", x, net.qdq(net.input(4, 9))),
        net("Add", x, net.normal(9)),
        net("Add", x, net.input()),
        net("Add", x, net.normal(1, 1, 1)),
        net("Softmax", x),
        net("Tanh", by_column),
    ]
    assert "Lookup" not in net.check([net.qdq(result, 0.01) for result in results], least_db=EXACT_DB)


# Arithmetic


@pytest.mark.parametrize(("op", "lowered"), [("Mul", "MulCodes"), ("Add", "AddCodes"), ("Sub", "AddCodes")])
def test_two_tensors_of_codes_broadcast(net, op, lowered):
    shapes = [(3, 700, 13), (3, 1, 13), (13,), (3, 1, 1), (700, 1), (2, 1, 1, 1), ()]
    outputs = []
    for shape in shapes:
        a, b = net.qdq(net.input(3, 700, 13), 0.0473), net.qdq(net.input(*shape), 0.031, np.int8(5))
        outputs += [net.qdq(net(op, a, b), 0.0611), net.qdq(net(op, b, a), 0.0377, np.int8(-4))]
    check(net, outputs, f"Quantize {lowered} Dequantize " * len(outputs), CODED_DB)


def test_a_product_with_a_float_stays_in_float(net):
    y = net("Mul", net.qdq(net.input(5, 7)), net.input(5, 1))
    check(net, net.qdq(y), "Quantize Dequantize Mul Quantize Dequantize")


def test_a_product_is_subtracted_from_its_residual(net):
    product = net.qdq(net("MatMul", net.qdq(net.input(9, 30)), net.coded_weights(30, 20)))
    y = net.qdq(net("Sub", net.qdq(net.input(9, 20), 0.0317), product), 0.0713)
    check(net, y, "Quantize IntegerMatMul Quantize AddCodes Dequantize", CODED_DB)


@pytest.mark.parametrize(
    ("op", "axes", "attributes", "lowered"),
    [
        ("AveragePool", None, {"kernel_shape": [3, 3], "pads": [1, 1, 0, 0]}, "QLinearAveragePool"),
        ("GlobalAveragePool", None, {}, "QLinearGlobalAveragePool"),
        ("ReduceMean", [-1, 2], {}, "QLinearGlobalAveragePool"),
        ("ReduceMean", [2, 3], {"keepdims": 0}, "QLinearGlobalAveragePool Flatten"),
        ("ReduceMean", [1, 2], {}, "Dequantize ReduceMean Quantize"),
    ],
)
@pytest.mark.parametrize("zero_point", [np.uint8(131), np.int8(-7)])
def test_averages_of_codes(net, op, axes, attributes, lowered, zero_point):
    y = net(op, net.qdq(net.input(2, 40, 5, 7)), *([np.int64(axes)] if axes else []), **attributes)
    changes_sign = zero_point.dtype == np.int8 and lowered.startswith("QLinear")
    check(net, net.qdq(y, 0.00731, zero_point), f"Quantize {lowered} Dequantize" + " Lookup" * changes_sign, CODED_DB)


def test_squeeze_and_excite_stays_in_codes_and_channels_last(net):
    def conv(x, size):
        return net.qdq(net("Conv", x, net.coded_weights(24, 24, size, size, axis=0)))

    x = conv(net.qdq(net.input(2, 24, 9, 9)), 3)
    gates = net.qdq(net("Sigmoid", conv(net.qdq(net("GlobalAveragePool", x), 0.0171), 1)), 0.004, np.uint8(0))
    ran = net.check(conv(net.qdq(net("Mul", x, gates), 0.0313), 1), least_db=35)
    assert (ran.count("Quantize"), ran.count("Dequantize"), ran.count("ChannelsFirst")) == (1, 1, 1)
    assert "MulCodes" in ran


# Moves

NO_FLOATS = np.float32([])
PADS = np.int64([0, 0, 1, 2, 0, 0, 2, 0])
MOVES = {
    "MaxPool": lambda net, x: net("MaxPool", x, kernel_shape=[2, 2]),
    "Resize": lambda net, x: net("Resize", x, NO_FLOATS, np.float32([1, 1, 2, 1.5])),
    "Pad": lambda net, x: net("Pad", net("Pad", net("Pad", x, PADS), PADS, 0.5), PADS, mode="reflect"),
    "Slice": lambda net, x: net("Slice", x, np.int64([1]), np.int64([4]), np.int64([2])),
    "Split": lambda net, x: net("Concat", *net("Split", x, axis=2, num_outputs=2, results=2)[::-1], axis=3),
}


@pytest.mark.parametrize("move", MOVES)
def test_a_convolution_reads_codes_through_moves(net, move):
    x = MOVES[move](net, net.qdq(net.input(2, 3, 6, 6), 0.03125, np.int8(-5)))
    ran = net.check(net("Conv", x, net.coded_weights(4, 3, 2, 2)))
    assert {move, "IntegerConv"} <= set(ran)
    assert "Dequantize" not in ran


def test_moves_that_make_new_numbers_stay_in_float(net):
    x = net.qdq(net.input(2, 3, 6, 6))
    moved = [
        net("Resize", x, NO_FLOATS, np.float32([1, 1, 2, 2]), mode="linear"),
        net("Pad", x, PADS, 0.513),
        net("Pad", x, PADS, 100),
        net("Pad", x, PADS, net.input()),
        net("Concat", x, net.qdq(net.input(2, 3, 6, 6), 0.03), axis=0),
    ]
    assert "IntegerConv" not in net.check([net("Conv", y, net.coded_weights(4, 3, 2, 2)) for y in moved])


def test_rows_are_gathered_before_they_are_dequantized(net):
    indices = net("Cast", net.input(7), to=TensorProto.INT64)
    check(net, net("Gather", net.coded_weights(300, 20), indices), "Cast Gather Dequantize")


def test_a_shape_is_taken_from_the_codes(net):
    x = net.qdq(net.input(4, 6))
    y = net("Reshape", net("MatMul", x, net.coded_weights(6, 6)), net("Shape", x))
    check(net, y, "Quantize IntegerMatMul Reshape", 100)


def test_codes_are_joined(net):
    same, other = net.qdq(net.input(3, 4)), net.qdq(net.input(3, 5), 0.03, np.int8(1))
    y = net("Concat", same, net("Concat", other, net.normal(3, 1), axis=1), net.input(3, 2), axis=1)
    check(net, net.qdq(y), "Quantize Quantize Quantize Lookup Concat Concat Dequantize")


def test_a_join_that_is_read_as_floats_stays(net):
    y = net("Concat", net.qdq(net.input(4)), net.qdq(net.input(5), 0.03), axis=0)
    check(net, [y, net.qdq(y)], "Concat" + " Quantize Dequantize" * 3)


def test_codes_are_chosen(net):
    y = net("Where", net.normal(9) > 0, net.qdq(net.input(4, 9)), net.qdq(net.input(4, 1), 0.03))
    check(net, net.qdq(y), "Quantize Quantize Lookup Where Dequantize")


def test_quantization_moves_up_through_a_pool(net):
    y = net("Relu", net("Conv", net.qdq(net.input(1, 3, 9, 9)), net.coded_weights(8, 3, 3, 3)))
    y = net.qdq(net("MaxPool", y, kernel_shape=[2, 2]))
    check(net, y, "Quantize IntegerConv MaxPool Dequantize", CODED_DB)


# Products


def asymmetric_weights(net, shape, axis, dtype):
    spread = () if axis is None else shape[axis]
    low = np.iinfo(dtype).min
    codes = net.rng.integers(low, low + 256, shape, dtype)
    zero_points = net.rng.integers(low + 100, low + 150, spread, dtype)
    scales = np.asarray(net.rng.uniform(0.001, 0.004, spread), np.float32)
    return net("DequantizeLinear", codes, scales, zero_points, axis=axis or 0)


@pytest.mark.parametrize(
    ("shape", "axis", "attributes"),
    [
        ((6, 5, 2, 2), 1, {"strides": [2, 2]}),
        ((6, 1, 2, 2), None, {"strides": [2, 2]}),
        ((6, 70, 3, 2), 1, {"strides": [2, 1], "pads": [1, 0, 1, 1], "output_padding": [1, 0], "dilations": [1, 2]}),
        ((6, 4, 3), 1, {"group": 3, "strides": [4]}),
        ((6, 1, 4, 4), 0, {"group": 6, "strides": [2, 2]}),
        ((6, 2, 2, 1, 2), None, {"group": 2}),
    ],
)
@pytest.mark.parametrize("dtype", [np.int8, np.uint8])
def test_transposed_convolutions(net, shape, axis, attributes, dtype):
    x = net.qdq(net.input(2, 6, *[5, 6, 3][: len(shape) - 2]), zero_point=dtype(9))
    weights = asymmetric_weights(net, shape, axis, dtype)
    bias = net.normal(shape[1] * attributes.get("group", 1))
    check(net, net("ConvTranspose", x, weights, bias, **attributes), "Quantize IntegerConvTranspose", 100)
    y = net("Add", net("ConvTranspose", x, weights, **attributes), bias.reshape(-1, *[1] * (len(shape) - 2)))
    check(net, net.qdq(net("Relu", y), 0.02), "Quantize IntegerConvTranspose Dequantize", CODED_DB)


def test_a_transposed_convolution_with_scales_along_its_sum_stays_in_float(net):
    y = net("ConvTranspose", net.qdq(net.input(1, 4, 5)), net.coded_weights(4, 4, 2, axis=0))
    check(net, y, "Quantize Dequantize ConvTranspose", 100)


@pytest.mark.parametrize("group", [1, 10, 40])
@pytest.mark.parametrize("dtype", [np.int8, np.uint8])
def test_any_signs_and_zero_points(net, group, dtype):
    x = net.qdq(net.input(2, 40, 7, 7), zero_point=np.int8(-20))
    weights = asymmetric_weights(net, (40, 40 // group, 3, 3), 0, dtype)
    y = net.qdq(net("Conv", x, weights, net.normal(40), group=group, pads=[1] * 4), 0.0413)
    check(net, net.qdq(net("Add", y, x), 0.0717), "Quantize IntegerConv AddCodes Dequantize", CODED_DB)


def test_weights_that_were_left_in_float_are_quantized_once(net):
    weights = net.qdq(net.normal(20, 9), np.linspace(0.02, 0.03, 9, dtype=np.float32), np.zeros(9, np.int8))
    check(net, net("MatMul", net.qdq(net.input(3, 20)), weights), "Quantize IntegerMatMul", 100)


@pytest.mark.parametrize(
    ("shape", "is_bias"), [((1, 4, 1, 1), True), ((4, 1, 1), True), ((4,), False), ((4, 1), False)]
)
def test_an_added_bias_joins_a_convolution(net, shape, is_bias):
    y = net("Conv", net.qdq(net.input(1, 3, 5, 5)), net.coded_weights(4, 3, 2, 2))
    check(net, net("Add", net.normal(*shape), y), "Quantize IntegerConv" + " Add" * (not is_bias), 100)


@pytest.mark.parametrize("is_dynamic", [True, False])
@pytest.mark.parametrize("shape", [(), (1,), (4, 1, 1), (1, 4, 1, 1), (4,)])
def test_scaled_sums_of_a_convolution(net, is_dynamic, shape):
    x, scales = net.input(2, 3, 5, 5), net.normal(*shape)
    if is_dynamic:
        codes, scale, zero_point = net("DynamicQuantizeLinear", x, results=3)
        scales = net("Mul", scale, scales)
    else:
        codes, zero_point = net("QuantizeLinear", x, 0.05, np.uint8(99)), np.uint8(99)
    sums = net("ConvInteger", codes, net.rng.integers(-128, 128, (4, 3, 2, 2), np.int8), zero_point)
    y = net("Add", net("Mul", net("Cast", sums, to=TensorProto.FLOAT), scales), net.normal(1, 4, 1, 1))
    ran = [op for op in net.check(net("Relu", y)) if op not in LAYOUT]
    assert (ran[1:] == ["IntegerConv"]) == (shape != (4,))


def test_sums_of_a_matrix_product_with_constant_scales(net):
    codes = net("QuantizeLinear", net.input(2, 5, 20), 0.05, np.uint8(99))
    sums = net("MatMulInteger", codes, net.rng.integers(-128, 128, (20, 6), np.int8), np.uint8(99))
    check(net, net("Mul", net("Cast", sums, to=TensorProto.FLOAT), net.normal(6)), "Quantize IntegerMatMul", 100)


def test_qlinear_products_take_residuals(net):
    coding = np.float32(0.05), np.uint8(120)
    x = net("QuantizeLinear", net.input(1, 8, 5, 5), *coding)
    weights = net.rng.integers(-127, 128, (8, 8, 1, 1), np.int8), 0.003, np.int8(0)
    y = net("QLinearConv", x, *coding, *weights, 0.0317, np.uint8(99), net.rng.integers(-999, 999, 8, np.int32))
    y = net("Add", net("DequantizeLinear", y, 0.0317, np.uint8(99)), net("DequantizeLinear", x, *coding))
    check(net, net.qdq(y, 0.0713), "Quantize IntegerConv AddCodes Dequantize", CODED_DB)


def test_a_relu_of_a_qlinear_product_reads_its_codes(net):
    coding = np.float32(0.05), np.int8(-20)
    weights = net.rng.integers(-127, 128, (8, 9), np.int8), 0.003, np.int8(0)
    y = net("QLinearMatMul", net("QuantizeLinear", net.input(5, 8), *coding), *coding, *weights, 0.01, np.int8(-20))
    check(net, net("DequantizeLinear", net("Relu", y), *coding), "Quantize IntegerMatMul Relu Dequantize")


# A scale for each channel


def by_channel(net, x, most, zero_points):
    return net.qdq(x, np.float32(net.rng.uniform(most / 2, most, len(zero_points))), zero_points)


@pytest.mark.parametrize(
    ("clamp", "extra"), [(["Identity"], ""), (["Relu"], ""), (["Clip", 0, 6], ""), (["Clip", 0, 1], "Div Quantize")]
)
@pytest.mark.parametrize("zero_point", [np.uint8(0), np.int8(7)])
def test_channel_scales_join_the_convolutions_on_either_side(net, clamp, extra, zero_point):
    x = net("Conv", net.qdq(net.input(2, 9, 6, 6)), net.coded_weights(12, 9, 1, 1, axis=0), net.normal(12))
    x = by_channel(net, net(clamp[0], x, *clamp[1:]), 6 / 255, np.full(12, zero_point))
    y = net("Conv", x, net.coded_weights(12, 1, 3, 3), net.normal(12), group=12, pads=[1] * 4)
    check(net, y, f"Quantize IntegerConv IntegerConv {extra}", CODED_DB)


def test_channel_scales_that_are_summed_over_stay_in_float(net):
    x = by_channel(net, net.input(2, 4, 6, 6), 0.03, np.zeros(4, np.int8))
    check(net, net("Conv", x, net.coded_weights(4, 2, 3, 3), group=2), "Div Quantize Dequantize Mul Conv", 100)


def test_channels_with_their_own_zero_points_stay_in_float(net):
    x = by_channel(net, net.input(2, 4, 6, 6), 0.03, np.int8([0, 0, 0, 9]))
    check(net, net("Conv", x, net.coded_weights(4, 1, 3, 3), group=4), "Quantize Dequantize Conv", 100)
