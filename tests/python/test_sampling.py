"""Operators that sample, fold and place images: GridSample, AffineGrid, DeformConv, Col2Im, MaxUnpool and so on."""

import itertools

import numpy as np
import pytest

from operator_cases import ONE_OF_EACH_SIZE, Case, check, check_refusal, ints, random_array, random_shape, zeros
from support import run_ort, run_quantd
from vision_cases import as_ort, as_reference, floats, lone_node, normal, pick

PADDINGS = ["zeros", "border", "reflection"]


@pytest.mark.parametrize(("rank", "modes"), [(2, ["linear", "nearest", "cubic"]), (3, ["linear", "nearest"])])
def test_grid_sample(rank, modes, rng, tmp_path):
    cases = []
    for mode, padding, aligns, _ in itertools.product(modes, PADDINGS, [0, 1], range(4)):
        x = normal(rng, 2, pick(rng, 1, 3, 21), *rng.integers(2, 8, rank))
        grid = normal(rng, 2, *rng.integers(1, 7, rank), rank) * 2
        grid = pick(rng, grid, (grid * 4).round() / 4)  # The second has ties.
        cases.append(as_ort("GridSample", x, grid, mode=mode, padding_mode=padding, align_corners=aligns))
    check(cases, tmp_path)


@pytest.mark.parametrize("rank", [1, 3])
def test_grid_sample_where_onnx_runtime_has_none(rank, rng, tmp_path):
    x, grid = normal(rng, 1, 2, *[3] * rank), normal(rng, 1, *[2] * rank, rank)
    cases = [as_reference("GridSample", x, grid, mode="cubic", padding_mode=side) for side in ["zeros", "reflection"]]
    check(cases, tmp_path)


def test_grid_sample_at_the_edges(tmp_path):
    grid = floats(np.nan, np.inf, -np.inf, 1e30).reshape(1, 4, 1)
    pixel = zeros(1, 1, 1) + 5
    cases = [
        Case("GridSample", [zeros(1, 1, 3) + 5, grid], zeros(1, 1, 4)),
        Case("GridSample", [zeros(1, 1, 3) + 5, grid], pixel.repeat(4, 2), {"padding_mode": "reflection"}),
        Case("GridSample", [pixel, grid], pixel.repeat(4, 2), {"padding_mode": "reflection", "align_corners": 1}),
        Case("GridSample", [zeros(1, 1, 0), grid], zeros(1, 1, 4), {"padding_mode": "border"}),
        Case("GridSample", [pixel, zeros(1, 0, 1)], zeros(1, 1, 0)),
        Case("GridSample", [np.float64([[[0, 1]]]), np.float64([[[2**-40]]])], np.float64([[[0.5 + 2**-40]]])),
        Case("GridSample", [np.float16([[[0, 1]]]), floats(0.25).reshape(1, 1, 1)], np.float16([[[0.75]]])),
    ]
    check(cases, tmp_path)


@pytest.mark.parametrize("mode", ["bilinear", "bicubic"])
def test_grid_sample_at_opset_16(mode, rng, tmp_path):
    model, feed = lone_node("GridSample", [normal(rng, 1, 2, 5, 5), normal(rng, 1, 3, 4, 2)], {"mode": mode}, opset=16)
    np.testing.assert_allclose(run_quantd(model, feed, tmp_path)[0], run_ort(model, feed)[0], atol=1e-5)


def test_affine_grid(rng, tmp_path):
    cases = []
    for rank, aligns, dtype, _ in itertools.product([2, 3], [0, 1], [np.float32, np.float64], range(3)):
        size = ints(2, 3, *rng.integers(2, 7, rank))
        case = as_ort("AffineGrid", normal(rng, 2, rank, rank + 1), size, align_corners=aligns)
        if dtype == np.float64:
            case.inputs[0], case.want, case.ulps = dtype(case.inputs[0]), dtype(case.want[0]), 2**33
        cases.append(case)
    check(cases, tmp_path)


def random_window(rng, rank):
    """The sides of an image, of a kernel and of the grid of its places, and attributes that suit them."""
    sides, kernel = rng.integers(5, 8, rank), rng.integers(1, 4, rank)
    strides, dilations, pads = rng.integers(1, 4, rank), rng.integers(1, 3, rank), rng.integers(0, 3, 2 * rank)
    places = (sides + pads[:rank] + pads[rank:] - (kernel - 1) * dilations - 1) // strides + 1
    return sides, kernel, places, {"strides": strides.tolist(), "dilations": dilations.tolist(), "pads": pads.tolist()}


def test_deform_conv(rng, tmp_path):
    x, weights, offsets = normal(rng, 2, 3, 30, 30), normal(rng, 4, 3, 2, 2), normal(rng, 2, 8, 29, 29)
    cases = [as_ort("DeformConv", x, weights, offsets, ulps=256)]
    for _ in range(30):
        sides, kernel, places, attributes = random_window(rng, 2)
        groups, offset_groups = pick(rng, 1, 2, 3), pick(rng, 1, 2, 3)
        fields = offset_groups * kernel.prod()
        inputs = [normal(rng, 2, 6, *sides), normal(rng, 2 * groups, 6 // groups, *kernel)]
        inputs += [normal(rng, 2, 2 * fields, *places) * 2, pick(rng, None, normal(rng, 2 * groups))]
        inputs += [pick(rng, None, normal(rng, 2, fields, *places))]
        cases.append(as_ort("DeformConv", *inputs, ulps=256, group=groups, offset_group=offset_groups, **attributes))
    check(cases, tmp_path)


@pytest.mark.parametrize("rank", [1, 3])
def test_deform_conv_by_whole_pixels_is_a_shifted_conv(rank, rng, tmp_path):
    x, weights = normal(rng, 1, 2, *[5] * rank), normal(rng, 3, 2, *[2] * rank)
    offsets = zeros(1, 2**rank * rank, *[4] * rank)
    offsets[:, ::rank] = 1
    shifted = np.concatenate([x[:, :, 1:], x[:, :, :1] * 0], axis=2)
    want = as_ort("Conv", shifted, weights).want
    check([Case("DeformConv", [x, weights, offsets], want, ulps=64, floor=1)], tmp_path)


@pytest.mark.parametrize("rank", [1, 2, 3])
def test_col2im(rank, rng, tmp_path):
    cases = []
    oracle = as_ort if rank == 2 else as_reference  # Elsewhere ONNX Runtime can mix up the channels.
    for dtype in [np.float32, np.float64] * (2 if rank == 3 else 10):
        sides, kernel, places, attributes = random_window(rng, rank)
        x = np.float32(rng.integers(-99, 99, (2, 3 * kernel.prod(), places.prod())))
        want = oracle("Col2Im", x, sides, kernel, **attributes).want[0]
        cases.append(Case("Col2Im", [dtype(x), sides, kernel], dtype(want), attributes))
    check(cases, tmp_path)


@pytest.mark.parametrize("rank", [1, 2, 3])
def test_max_unpool(rank, rng, tmp_path):
    cases = []
    for side, sized in [(6, False), (6, True), (7, True)]:
        x = normal(rng, 2, 3, *[side] * rank)
        attributes = {"kernel_shape": [2] * rank, "strides": [2] * rank}
        pooled = as_ort("MaxPool", x, dtypes=[np.float32, np.int64], **attributes).want
        cases.append(as_ort("MaxUnpool", *pooled, *[ints(*x.shape)] * sized, ulps=0, **attributes))
    check(cases, tmp_path)


def test_center_crop_pad(rng, tmp_path):
    cases = []
    for dtype in ONE_OF_EACH_SIZE * 15:
        x = random_array(rng, dtype, random_shape(rng, rng.integers(1, 5)))
        axes = (rng.permutation(x.ndim)[: rng.integers(1, 4)] - pick(rng, 0, x.ndim)).tolist()
        cases.append(as_reference("CenterCropPad", x, ints(*random_shape(rng, len(axes))), ulps=0, axes=axes))
    check(cases, tmp_path)


X = zeros(1, 2, 4, 4)
WEIGHTS = zeros(1, 2, 2, 2)


@pytest.mark.parametrize(
    ("op", "inputs", "attributes", "message"),
    [
        ("GridSample", [X, zeros(1, 2, 2, 3)], {}, "does not suit"),
        ("GridSample", [X, zeros(1, 2, 2, 2)], {"padding_mode": "wrap"}, "'padding_mode' cannot be 'wrap'"),
        ("GridSample", [np.int32(X), zeros(1, 2, 2, 2)], {}, "int32"),
        ("AffineGrid", [zeros(1, 2, 3), ints(2, 1, 4, 4)], {}, "do not suit"),
        ("AffineGrid", [zeros(1, 2, 3), ints(1, 1, -4, 4)], {}, "negative"),
        ("DeformConv", [X, WEIGHTS, zeros(1, 4, 3, 3)], {}, "needs [1, 8, 3, 3]"),
        ("DeformConv", [X, WEIGHTS, zeros(1, 8, 3, 3), None, zeros(1, 8, 3, 3)], {}, "needs [1, 4, 3, 3]"),
        ("DeformConv", [X, WEIGHTS, zeros(1, 8, 3, 3)], {"offset_group": 3}, "'offset_group'"),
        ("Col2Im", [zeros(1, 4, 8), ints(4, 4), ints(2, 2)], {}, "must hold 9 blocks"),
        ("Col2Im", [zeros(1, 4, 9), ints(4, 4), ints(0, 2)], {}, "a side of 0"),
        ("MaxUnpool", [X, np.int64(X) + 50], {"kernel_shape": [2, 2]}, "index 50 is out of range"),
        ("MaxUnpool", [X, np.int64(X)], {"kernel_shape": [2]}, "do not suit"),
        ("CenterCropPad", [X, ints(2)], {}, "'shape' has 1 values"),
    ],
)
def test_refusals(op, inputs, attributes, message, tmp_path):
    check_refusal(Case(op, inputs, X, attributes), message, tmp_path)
