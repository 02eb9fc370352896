"""Resize and Upsample."""

import numpy as np
import pytest

from operator_cases import ALL_TYPES, Case, check, check_refusal, ints, random_array, zeros
from support import run_ort, run_quantd
from vision_cases import as_ort, as_reference, floats, lone_node, normal, pick

TRANSFORMS = ["half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric"]
ROUNDINGS = ["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"]


def random_target(rng, shape, axes):
    """The inputs `scales` and `sizes`, one of them omitted, for all axes of a tensor of which some change."""
    scales, sizes = np.ones(len(shape), np.float32), ints(*shape)
    for axis in axes:
        scales[axis] = pick(rng, 0.3, 0.5, 0.6, 0.75, 1.5, 2, 2.3, 3)
        sizes[axis] = pick(rng, *(size for size in range(1, 24) if size != shape[axis]))
    return pick(rng, [scales, None], [None, sizes])


def test_nearest(rng, tmp_path):
    cases = []
    for _ in range(300):
        x = normal(rng, *rng.integers(4, 10, rng.integers(1, 5)))
        axes = rng.permutation(x.ndim)[: rng.integers(1, 4)]
        transform = pick(rng, *TRANSFORMS, "tf_half_pixel_for_nn")
        attributes = {"coordinate_transformation_mode": transform, "nearest_mode": pick(rng, *ROUNDINGS)}
        cases.append(as_ort("Resize", x, None, *random_target(rng, x.shape, axes), ulps=0, **attributes))
    check(cases, tmp_path)


def test_nearest_takes_every_type_in_either_layout(rng, tmp_path):
    cases = []
    for dtype in ALL_TYPES:
        for axes in [[2, 3], [1, 2]]:
            x = random_array(rng, dtype, (2, 5, 33, 19))
            want = x.repeat(2, axes[0]).repeat(3, axes[1])
            cases.append(Case("Resize", [x, floats(), floats(2, 3)], want, {"axes": axes}))
    check(cases, tmp_path)


@pytest.mark.parametrize("mode", ["linear", "cubic"])
def test_filters_on_images(mode, rng, tmp_path):
    cases = []
    for _ in range(120):
        x = normal(rng, *rng.integers([1, 1, 4, 4], [3, 4, 14, 14]))
        attributes = {"mode": mode, "coordinate_transformation_mode": pick(rng, *TRANSFORMS)}
        attributes["antialias"] = pick(rng, 0, 1)
        if mode == "cubic":
            attributes |= {"exclude_outside": pick(rng, 0, 1), "cubic_coeff_a": pick(rng, -0.75, -0.5)}
        cases.append(as_ort("Resize", x, None, *random_target(rng, x.shape, [2, 3]), **attributes))
    check(cases, tmp_path)


@pytest.mark.parametrize(("dtype", "ulps"), [(np.float16, 1), (np.float32, 256), (np.float64, 256)])
def test_filters_on_any_axes(dtype, ulps, rng, tmp_path):
    modes = ["linear"] if dtype == np.float64 else ["linear", "cubic"]  # The reference's cubic weights are float32.
    cases = []
    for _ in range(60):
        x = normal(rng, *rng.choice([1, 2, 5, 7, 21], rng.integers(1, 5), p=[0.2, 0.2, 0.3, 0.2, 0.1]), dtype=dtype)
        axes = rng.permutation(x.ndim)[: rng.integers(1, 4)] - pick(rng, 0, x.ndim)
        attributes = {
            "mode": pick(rng, *modes),
            "coordinate_transformation_mode": pick(rng, *TRANSFORMS),
            "antialias": pick(rng, 0, 1),
            "exclude_outside": pick(rng, 0, 1),
            "axes": axes.tolist(),
        }
        cases.append(as_reference("Resize", x, None, None, rng.integers(1, 12, len(axes)), ulps=ulps, **attributes))
    check(cases, tmp_path)


def test_crops_and_aspect_ratios(rng, tmp_path):
    cases = []
    for _ in range(60):
        x = normal(rng, 2, 3, *rng.integers(4, 9, 2))
        sizes = rng.integers(9, 15, 2) if rng.random() < 0.7 else rng.integers(2, 4, 2)
        attributes = {"mode": pick(rng, "nearest", "linear", "cubic"), "axes": pick(rng, [2, 3], [3, 2])}
        policy = pick(rng, "not_larger", "not_smaller")
        roi = rng.uniform(-0.3, 1.3, 4).astype(np.float32)
        crop = {"coordinate_transformation_mode": "tf_crop_and_resize", "extrapolation_value": 7.0}
        cases.append(as_ort("Resize", x, None, None, sizes, keep_aspect_ratio_policy=policy, **attributes))
        cases.append(as_ort("Resize", x, roi, None, sizes, **attributes, **crop))
    cases.append(Case("Resize", [floats(1, 2, 3), floats(1, 0), floats(1)], floats(3, 2, 1), crop))
    cases.append(Case("Resize", [floats(1, 2), floats(np.nan, np.inf), floats(1)], floats(7, 7), crop))
    check(cases, tmp_path)


# When it antialiases int8, ONNX Runtime loses the negative values.
@pytest.mark.parametrize(("dtype", "antialias"), [(np.uint8, 0), (np.uint8, 1), (np.int8, 0), (np.int32, 0)])
def test_filters_on_integers(dtype, antialias, rng, tmp_path):
    x = rng.integers(0, 256, (1, 3, 20, 20)).astype(dtype)
    attributes = {"mode": "linear", "antialias": antialias}
    model, feed = lone_node("Resize", [x, None, None, ints(1, 3, 13, 47)], attributes)
    errors = run_quantd(model, feed, tmp_path)[0].astype(int) - run_ort(model, feed)[0]
    assert np.abs(errors).max() <= 1
    assert abs(errors.mean()) < 0.05


def test_integers_saturate_and_stay_flat(tmp_path):
    edge = np.uint8([0, 0, 255, 255])
    overshooting = as_reference("Resize", np.float32(edge), None, floats(3), mode="cubic").want[0]
    flat = np.full((3, 3), -101, np.int8)
    cases = [
        Case("Resize", [edge, None, floats(3)], np.uint8(overshooting.round().clip(0, 255)), {"mode": "cubic"}),
        Case("Resize", [flat, None, None, ints(17, 31)], np.full((17, 31), -101, np.int8), {"mode": "linear"}),
    ]
    check(cases, tmp_path)


@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
def test_empty_and_unchanged_tensors(mode, rng, tmp_path):
    x = normal(rng, 2, 3)
    cases = [
        Case("Resize", [x, None, floats(1, 1)], x),
        Case("Resize", [x, None, floats(1.4, 1.3)], x),
        Case("Resize", [x, floats(), floats(), ints(2, 3)], x),
        Case("Resize", [x, None, floats(1e-30, 2)], zeros(0, 6)),
        Case("Resize", [x, None, None, ints(4, 0)], zeros(4, 0)),
        Case("Resize", [zeros(0, 3), None, None, ints(0, 7)], zeros(0, 7)),
    ]
    for case in cases:
        case.attributes = {"mode": mode}
    check(cases, tmp_path)


@pytest.mark.parametrize("mode", ["nearest", "linear"])
@pytest.mark.parametrize("opset", [7, 9, 10, 11, 13])
def test_old_opsets(opset, mode, rng, tmp_path):
    x = normal(rng, 2, 3, 7, 9)
    scales = floats(1, 1, 1.7 if opset < 10 else 0.6, 2.5)
    inputs = {7: [x], 9: [x, scales], 10: [x, scales], 11: [x, floats(), scales], 13: [x, None, scales]}[opset]
    attributes = {"mode": mode} | ({"scales": scales.tolist()} if opset == 7 else {})
    model, feed = lone_node("Upsample" if opset < 10 else "Resize", inputs, attributes, opset=opset)
    np.testing.assert_allclose(run_quantd(model, feed, tmp_path)[0], run_ort(model, feed)[0], atol=1e-5)


X = zeros(2, 3)


@pytest.mark.parametrize(
    ("inputs", "attributes", "message"),
    [
        ([X, None, floats(1, 2)], {"mode": "area"}, "'mode' cannot be 'area'"),
        ([X, None, floats(1, 2)], {"nearest_mode": "even"}, "'nearest_mode' cannot be 'even'"),
        ([X, None, floats(1, 2)], {"antialias": 1}, "'antialias' needs"),
        ([X, None, floats(1, 2)], {"axes": [1, -1]}, "twice"),
        ([X, None, floats(1, 2)], {"coordinate_transformation_mode": "tf_crop_and_resize"}, "'roi' has 0 values"),
        ([X], {}, "exactly one of"),
        ([X, None, floats(1, 2), ints(2, 6)], {}, "exactly one of"),
        ([X, None, floats(2)], {}, "'scales' has 1 values"),
        ([X, None, floats(1, np.nan)], {}, "positive and finite"),
        ([X, None, floats(1, 1e30)], {}, "too large"),
        ([X, None, None, ints(2, -1)], {}, "cannot become -1"),
        ([zeros(0, 3), None, None, ints(1, 3)], {}, "cannot become 1"),
        ([ints(1, 2), None, floats(2)], {"mode": "linear"}, "int64 is supported only"),
    ],
)
def test_refusals(inputs, attributes, message, tmp_path):
    check_refusal(Case("Resize", inputs, X, attributes), message, tmp_path)
