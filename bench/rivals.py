"""ONNX Runtime's own int8 recipes, for timing."""

import contextlib
import itertools
import logging
import sys
import tempfile
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import onnx
from onnxruntime import quantization as ort

from bench import output
from bench.cases import Case

# The ranges do not change a result's speed, and the percentile calibrator keeps every activation that it sees.
CALIBRATION_FEEDS = 16

PER_CHANNEL = {"per_channel": True, "activation_type": ort.QuantType.QUInt8, "weight_type": ort.QuantType.QInt8}
RECIPES: dict[str, dict[str, Any]] = {
    "ort-default": {},
    "ort-static": PER_CHANNEL,
    "ort-static-7bit": PER_CHANNEL | {"reduce_range": True},
    "ort-products": PER_CHANNEL | {"op_types_to_quantize": ["Conv", "MatMul", "Gemm"]},
    "ort-percentile": PER_CHANNEL | {"calibrate_method": ort.CalibrationMethod.Percentile},
    "ort-dynamic": {"per_channel": True},
    "ort-dynamic-7bit": {"per_channel": True, "reduce_range": True},
}


def load_source(case: Case) -> onnx.ModelProto:
    """Per-channel scales need opset 13, and ONNX Runtime does not raise it by itself."""
    model = onnx.load(case.model)
    if next(entry.version for entry in model.opset_import if entry.domain in ("", "ai.onnx")) < 13:
        model = onnx.version_converter.convert_version(model, 13)
        model.ir_version = max(model.ir_version, 7)
    return model


def quantize(case: Case, recipe: str, result: Path) -> None:
    with tempfile.TemporaryDirectory(dir=case.folder) as folder:
        raised, prepared, quantized = (Path(folder, f"{name}.onnx") for name in ("raised", "prepared", "quantized"))
        onnx.save(load_source(case), raised)
        ort.quant_pre_process(raised, prepared, skip_symbolic_shape=True)
        if "dynamic" in recipe:
            ort.quantize_dynamic(prepared, quantized, **RECIPES[recipe])
        else:
            feeds = itertools.islice(case.feeds("calib"), CALIBRATION_FEEDS)
            reader = SimpleNamespace(get_next=lambda: next(feeds, None))
            ort.quantize_static(prepared, quantized, reader, **RECIPES[recipe])
        quantized.rename(result)


def get(case: Case, recipe: str) -> Path:
    """The recipe's result: a fully calibrated one if the zoo has it, else one made for timing alone."""
    if case.result(recipe).exists():
        return case.result(recipe)
    result = case.result(f"timing-{recipe}")
    if not result.exists():
        output.progress(f"{case.name}: quantizing with {recipe}")
        logging.disable(logging.WARNING)
        with contextlib.redirect_stdout(sys.stderr):
            quantize(case, recipe, result)
    return result
