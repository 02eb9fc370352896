"""NonMaxSuppression and the pools of regions."""

import numpy as np
import pytest

from operator_cases import INT64_MAX, Case, check, check_refusal, ints, zeros
from support import run_ort, run_quantd
from vision_cases import as_ort, floats, lone_node, normal, pick

NMS = "NonMaxSuppression"


def random_boxes(rng, images, count, extent):
    """As centres and sizes. On a coarse grid, so that some overlaps equal a threshold and some boxes are empty."""
    parts = [rng.integers(0, extent, (images, count, 2)), rng.integers(0, 9, (images, count, 2))]
    return np.float32(np.concatenate(parts, axis=2))


def test_suppression(rng, tmp_path):
    cases = []
    for _ in range(100):
        images, classes, count = pick(rng, 1, 2), pick(rng, 1, 3), pick(rng, 1, 7, 150)
        has_centres = pick(rng, 0, 1)
        boxes = random_boxes(rng, images, count, 16)
        if not has_centres:
            boxes[..., 2:] = boxes[..., :2] + boxes[..., 2:] * rng.choice([-1, 1], (images, count, 2))
        scores = normal(rng, images, classes, count).round(1)
        most, iou = ints(pick(rng, -1, 0, 3, 40, INT64_MAX)), floats(pick(rng, 0, 0.25, 0.5, 1))
        settings = [most, pick(rng, iou, iou[0], None), pick(rng, None, floats(0), floats(9))]
        cases.append(as_ort(NMS, boxes, scores, *settings, dtypes=[np.int64], center_point_box=has_centres))
    check(cases, tmp_path)


def test_suppression_that_keeps_thousands(rng, tmp_path):
    inputs = [random_boxes(rng, 2, 900, 300), normal(rng, 2, 2, 900), ints(900), floats(0.3)]
    case = as_ort(NMS, *inputs, dtypes=[np.int64], center_point_box=1)
    assert 3000 < len(case.want[0]) < 3600
    check([case], tmp_path)


def test_suppression_of_nothing_and_of_nan(tmp_path):
    nothing = zeros(0, 3, dtype=np.int64)
    boxes = floats(0, 0, 1, 1, *[np.nan] * 4, 0, 0, 1, 1).reshape(1, 3, 4)
    cases = [
        Case(NMS, [boxes, zeros(1, 1, 3)], nothing),
        Case(NMS, [zeros(1, 0, 4), zeros(1, 2, 0), ints(5)], nothing),
        Case(NMS, [boxes, zeros(1, 0, 3), ints(5)], nothing),
        Case(NMS, [boxes, floats(np.nan, 2, 1).reshape(1, 1, 3), ints(5)], ints([0, 0, 1], [0, 0, 2])),
    ]
    check(cases, tmp_path)


def random_regions(rng, count):
    corners = rng.uniform(-6, 24, (count, 2))
    return np.float32(np.concatenate([corners, corners + rng.uniform(0, 25, (count, 2))], axis=1))


@pytest.mark.parametrize("mode", ["avg", "max"])
def test_roi_align(mode, rng, tmp_path):
    cases = []
    for _ in range(40):
        x = normal(rng, 2, pick(rng, 1, 3, 21), pick(rng, 1, 11), 13)
        attributes = {
            "mode": mode,
            "coordinate_transformation_mode": pick(rng, "half_pixel", "output_half_pixel"),
            "output_height": pick(rng, 1, 3),
            "output_width": pick(rng, 1, 4),
            "sampling_ratio": pick(rng, 0, 1, 2, 5),
            "spatial_scale": pick(rng, 0.3, 1.0),
        }
        cases.append(as_ort("RoiAlign", x, random_regions(rng, 5), rng.integers(0, 2, 5), **attributes))
    check(cases, tmp_path)


def test_roi_align_at_opset_10(rng, tmp_path):
    inputs = [normal(rng, 1, 2, 20, 20), random_regions(rng, 5), ints(0, 0, 0, 0, 0)]
    model, feed = lone_node("RoiAlign", inputs, {"output_height": 2, "output_width": 2}, opset=10)
    np.testing.assert_allclose(run_quantd(model, feed, tmp_path)[0], run_ort(model, feed)[0], atol=1e-5)


def test_max_roi_pool(rng, tmp_path):
    cases = []
    for _ in range(30):
        x = normal(rng, 2, pick(rng, 1, 3, 21), 11, 13)
        regions = np.insert(random_regions(rng, 5), 0, rng.integers(0, 2, 5), axis=1)
        attributes = {"pooled_shape": rng.integers(1, 5, 2).tolist(), "spatial_scale": pick(rng, 0.3, 1.0)}
        cases.append(as_ort("MaxRoiPool", x, regions, ulps=0, **attributes))
    check(cases, tmp_path)


X = np.ones((1, 2, 4, 4), np.float32)
ONE_REGION = zeros(1, 2, 1, 1)


def test_degenerate_regions(tmp_path):
    wild = floats(np.nan, 1e30, -np.inf, np.inf)[None]
    cases = [
        Case("RoiAlign", [X, zeros(0, 4), ints()], zeros(0, 2, 1, 1)),
        Case("RoiAlign", [zeros(1, 2, 0, 4), floats(0, 0, 1, 1)[None], ints(0)], ONE_REGION),
        Case("RoiAlign", [X, floats(3, 3, -1e30, 1)[None], ints(0)], ONE_REGION, {"mode": "max"}),
        Case("RoiAlign", [X, wild, ints(0)], ONE_REGION, {"sampling_ratio": 2}),
        Case("MaxRoiPool", [X, np.insert(wild, 0, 0, axis=1)], ONE_REGION, {"pooled_shape": [1, 1]}),
    ]
    check(cases, tmp_path)


@pytest.mark.parametrize(
    ("op", "inputs", "attributes", "message"),
    [
        (NMS, [zeros(1, 3, 4), zeros(1, 1, 2)], {}, "do not go with"),
        (NMS, [zeros(1, 3, 4), zeros(1, 1, 3), ints(1), floats(1.5)], {}, "'iou_threshold' is 1.5"),
        (NMS, [zeros(1, 3, 4), zeros(1, 1, 3)], {"center_point_box": 2}, "'center_point_box' is 2"),
        ("RoiAlign", [X, zeros(1, 4), ints(1)], {}, "in image 1 of 1"),
        ("RoiAlign", [X, zeros(2, 4), ints(0)], {}, "one value for each region"),
        ("RoiAlign", [X, floats(0, 0, 1e30, 1)[None], ints(0)], {}, "far more than its image"),
        ("RoiAlign", [np.float64(X), zeros(1, 4, dtype=np.float64), ints(0)], {}, "float64"),
        ("RoiAlign", [X, zeros(1, 4), ints(0)], {"mode": "sum"}, "'mode' cannot be 'sum'"),
        ("MaxRoiPool", [X, zeros(1, 4)], {"pooled_shape": [1, 1]}, "5 numbers each"),
        ("MaxRoiPool", [X, zeros(1, 5) + np.nan], {"pooled_shape": [1, 1]}, "nan of 1"),
        ("MaxRoiPool", [X, zeros(1, 5)], {"pooled_shape": [1]}, "'pooled_shape'"),
    ],
)
def test_refusals(op, inputs, attributes, message, tmp_path):
    check_refusal(Case(op, inputs, X, attributes), message, tmp_path)
