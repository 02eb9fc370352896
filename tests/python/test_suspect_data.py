"""Warnings about data that fits the model, but is unlikely to be what it will meet."""

import numpy as np
import pytest
from onnx import helper

from budgeting import language_model
from quantizing import quantize
from support import make_model

RANDOM = np.random.default_rng(0)
PIXELS = RANDOM.integers(0, 256, (16, 3, 8, 8))
NORMAL = (PIXELS / 255 - 0.45) / 0.225
MIXED = np.concatenate([NORMAL[:7], PIXELS[7:9], NORMAL[9:]])
DARK = np.concatenate([PIXELS[:15], PIXELS[15:] // 64])
WEIGHTS = RANDOM.normal(0, 0.1, (16, 3, 3, 3)).astype(np.float32)


def convolution(dtype="float32", scale=None, weights=WEIGHTS):
    nodes = [helper.make_node("Cast", ["x"], ["wide"], to=1)]
    if scale:
        nodes.append(helper.make_node("Div", ["wide", "scale"], ["scaled"]))
    nodes.append(helper.make_node("Conv", [nodes[-1].output[0], "w"], ["y"]))
    constants = {"w": weights} | ({"scale": np.array(scale, np.float32)} if scale else {})
    return make_model(nodes, {"x": (dtype, ["n", 3, 8, 8])}, {"y": ("float32", ["n", 16, 6, 6])}, constants)


def warnings_of(folder, model, calibration, validation=None, **config):
    datasets = [None if x is None else {"x": x} for x in (calibration, validation)]
    return quantize(folder, model, *datasets, **{"precision": "int8"} | config).steady_warnings


WITH_NAN = NORMAL.copy()
WITH_NAN[3, 0, 0, 0] = np.nan
SUSPECT = {
    "all calibration samples are equal": (convolution(), NORMAL[[0] * 16], None),
    "all validation samples are equal": (convolution(), NORMAL, NORMAL[[0] * 16]),
    "validation data has only 2 samples": (convolution(), NORMAL, NORMAL[:2]),
    "ranges come from only 3 feeds": (convolution(), NORMAL[:4], None),
    "2 calibration samples of 'x' have values of 0 to 255, where 14 others": (convolution(), MIXED, None),
    "calibration samples of 'x' have values of 0 to 255, where the validation": (convolution(), PIXELS, PIXELS / 255),
    "validation samples of 'x' have values of 0 to 255, where the calibration": (convolution(), NORMAL, PIXELS),
    "the model does not scale them": (convolution(), PIXELS.astype(np.uint8), None),
    "calibration sample 3 has NaN or Inf in 'x'": (convolution("float16"), WITH_NAN, None),
}


@pytest.mark.parametrize("warning", SUSPECT)
def test_suspect_data_gets_a_warning(warning, tmp_path):
    assert any(warning in text for text in warnings_of(tmp_path, *SUSPECT[warning]))


def test_samples_are_told_apart_within_a_batch(tmp_path):
    warnings = warnings_of(tmp_path, convolution(), MIXED, precision="w8", batch_size=16)
    assert any("2 calibration samples of 'x'" in text for text in warnings)


SOUND = {
    "normalised": (convolution(), NORMAL, NORMAL[::-1]),
    "a model that scales, and a dark image": (convolution(scale=255), DARK, PIXELS),
    "a scale that is folded into the weights": (convolution(weights=WEIGHTS / 255), PIXELS, None),
    "uint8": (convolution("uint8"), PIXELS, None),
    "ids and masks": (convolution("int64"), PIXELS, PIXELS % 2),
    "a mask in floats": (convolution(), PIXELS % 2, None),
}


@pytest.mark.parametrize("case", SOUND)
def test_sound_data_gets_none(case, tmp_path):
    assert warnings_of(tmp_path, *SOUND[case], precision="w8") == []


def test_a_few_large_batches_are_enough(tmp_path):
    assert warnings_of(tmp_path, convolution(), RANDOM.normal(size=(128, 3, 8, 8)), batch_size=32) == []


@pytest.mark.parametrize(("samples", "warns"), [(16, True), (64, False)])
def test_a_budget_that_few_samples_judge_gets_a_warning(samples, warns, tmp_path):
    data = RANDOM.normal(size=(samples, 3, 8, 8))
    warnings = warnings_of(tmp_path, convolution(), data, budget={"min_sqnr_db": 10})
    assert any("only 2 held-out samples" in text for text in warnings) if warns else warnings == []


@pytest.mark.parametrize(("length", "warns"), [(16, True), (200, False)])
def test_a_language_model_is_judged_by_its_tokens(length, warns, tmp_path):
    ids = RANDOM.integers(0, 96, (2, length))
    texts = {"input_ids": ids, "attention_mask": np.ones_like(ids)}
    assert quantize(tmp_path, language_model((0,), samples=1)[0], None, texts, precision="w8").warns("too few") == warns
