"""Loads a source as the peers need it."""

import onnx

from bench.cases import Case


def load_source(case: Case) -> onnx.ModelProto:
    """Per-channel scales need opset 13, and neither ONNX Runtime nor NNCF raises it by itself."""
    model = onnx.load(case.model)
    if next(entry.version for entry in model.opset_import if entry.domain in ("", "ai.onnx")) < 13:
        model = onnx.version_converter.convert_version(model, 13)
        model.ir_version = max(model.ir_version, 7)
    return model
