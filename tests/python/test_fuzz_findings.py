"""What scripts/fuzz has found. Most of these were undefined behaviour, which shows only under scripts/sanitize."""

import numpy as np
import onnx
import pytest
from onnx import helper

from operator_cases import INT64_MIN
from support import make_model, quantd


@pytest.mark.parametrize(("op", "inputs"), [("Concat", ["x", "x"]), ("Gather", ["x", "first"])])
def test_the_lowest_axis_of_a_tensor_of_unknown_rank(tmp_path, op, inputs):
    nodes = [helper.make_node(op, inputs, ["moved"], axis=INT64_MIN), helper.make_node("Shape", ["moved"], ["y"])]
    model = make_model(nodes, {"x": (np.float32, None)}, {"y": (np.int64, None)}, {"first": np.array(0)})
    onnx.save(model, tmp_path / "model.onnx")
    np.savez(tmp_path / "in.npz", x=np.ones(2, np.float32))
    done = quantd("run", tmp_path / "model.onnx", "--inputs", tmp_path / "in.npz", "-o", tmp_path / "out.npz", status=1)
    assert f"axis {INT64_MIN} is out of range" in done.stderr
