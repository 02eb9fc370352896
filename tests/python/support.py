"""What the tests share: the executable, small models, and ONNX Runtime as the oracle."""

import os
import subprocess
from pathlib import Path

import numpy as np
import onnx
import onnxruntime as ort
import pytest
from onnx import helper, numpy_helper

ROOT = Path(__file__).resolve().parents[2]
QUANTD = os.environ.get("QUANTD", str(ROOT / "build" / "quantd"))
TYPES = [
    "bool",
    "uint8",
    "int8",
    "uint16",
    "int16",
    "uint32",
    "int32",
    "uint64",
    "int64",
    "float16",
    "float32",
    "float64",
]

needs_services = pytest.mark.skipif(
    os.environ.get("QUANTD_TEST_SERVICES") != "1", reason="needs QUANTD_TEST_SERVICES=1 and scripts/install-services"
)


def quantd(*arguments, status=0, env=None):
    """Runs a command, and asserts its exit status."""
    done = subprocess.run(
        [QUANTD, *map(str, arguments)],
        capture_output=True,
        text=True,
        errors="replace",
        timeout=600,
        env=os.environ | (env or {}),
        check=False,
    )
    assert done.returncode == status, done.stderr
    return done


def port(name, dtype, shape):
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), shape)


def make_model(nodes, inputs, outputs, weights=None, opset=17):
    """`inputs` maps names to (dtype, shape); `outputs` does too, or lists names whose types ONNX then infers."""
    declared = isinstance(outputs, dict)
    graph = helper.make_graph(
        nodes,
        "test",
        [port(name, *kind) for name, kind in inputs.items()],
        [port(name, *outputs[name]) if declared else onnx.ValueInfoProto(name=name) for name in outputs],
        [numpy_helper.from_array(np.asarray(array), name) for name, array in (weights or {}).items()],
    )
    imports = [helper.make_opsetid("", opset)]
    model = helper.make_model(graph, opset_imports=imports, ir_version=max(helper.find_min_ir_version_for(imports), 4))
    return model if declared else onnx.shape_inference.infer_shapes(model, strict_mode=True)


def ports_of(feed):
    """The `inputs` of a model that takes exactly this feed."""
    return {name: (array.dtype, array.shape) for name, array in feed.items()}


def run_quantd(model, feed, folder, *options, env=None):
    """The outputs of `quantd run`, in the model's order."""
    onnx.save(model, folder / "run.onnx")
    np.savez(folder / "in.npz", **feed)
    quantd("run", folder / "run.onnx", "--inputs", folder / "in.npz", "-o", folder / "out.npz", *options, env=env)
    with np.load(folder / "out.npz") as outputs:
        return [outputs[output.name] for output in model.graph.output]


def run_ort(model, feed, optimize=True):
    """With `optimize`, ONNX Runtime as users get it; without, each node as it is written."""
    options = ort.SessionOptions()
    options.log_severity_level = 3
    options.intra_op_num_threads = 1
    if not optimize:
        options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    return ort.InferenceSession(model.SerializeToString(), options).run(None, feed)


def sqnr_db(want, got):
    assert want.shape == got.shape
    want = want.astype(np.float64)
    noise = np.square(got - want).sum()
    return 200.0 if noise == 0 else 10 * np.log10(np.square(want).sum() / noise)
