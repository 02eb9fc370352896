"""Reading and writing under failed allocations and damaged bytes (tests/tools/strain_files.c)."""

import subprocess
from pathlib import Path

import numpy as np
import onnx
import onnx.parser
import pytest
from onnx import helper, numpy_helper

from archives import pack
from service import npz
from support import QUANTD

MODEL = """
<ir_version: 10, opset_import: ["": 17, "local": 1]>
model (float[n, 2] x, bool c) => (float[n, 2] y) {
    y = If(c) <
        then_branch = one () => (float[n, 2] t) { t = local.Outer<k = 0.5>(x, w, c) },
        else_branch = two () => (float[n, 2] t) { u = MatMul(x, w)  t = Add(u, thin) }>
}
<domain: "local", opset_import: ["": 17, "local": 1]>
Outer <k> (a, m, c) => (b) {
    h = MatMul(a, m)
    b = If(c) <
        then_branch = one () => (float[n, 2] t) { t = local.Inner<slope: float = @k>(h) },
        else_branch = two () => (float[n, 2] h) {}>
}
<domain: "local", opset_import: ["": 17]>
Inner <slope: float = 0.1> (a) => (b) { b = LeakyRelu<alpha: float = @slope>(a) }
"""


def model_bytes(kind):
    model = onnx.parser.parse_model(MODEL)
    values, indices = numpy_helper.from_array(np.float32([1]), "thin"), numpy_helper.from_array(np.int64([1]))
    model.graph.sparse_initializer.append(helper.make_sparse_tensor(values, indices, [2]))
    weight = model.graph.initializer.add(name="w", dims=[2, 2], data_type=onnx.TensorProto.FLOAT)
    if kind is None:
        weight.raw_data = bytes(16)
        return model.SerializeToString()
    weight.data_location = onnx.TensorProto.EXTERNAL
    weight.external_data.add(key="location", value="é/w")
    weight.external_data.add(key="offset", value="1")
    return pack(kind, {"m.onnx": model.SerializeToString(), "é/w": bytes(17)})


@pytest.mark.parametrize("kind", [None, "pax", "tar.gz", "deflated zip"])
def test_every_failure_is_a_clean_error(tmp_path, kind):
    tool = Path(QUANTD).parent / "tests" / "unit" / "strain_files"
    if not tool.exists():
        pytest.skip("strain_files is not built")
    feeds = {f"{n}.npz": npz(x=np.ones((n, 2)), c=True) for n in (1, 2)}
    (tmp_path / "model").write_bytes(model_bytes(kind))
    (tmp_path / "feeds").write_bytes(pack(kind or "gnu", feeds))
    done = subprocess.run([tool, "model", "feeds", "result"], cwd=tmp_path, capture_output=True, check=False)
    assert done.returncode == 0, done.stderr.decode(errors="replace")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["feeds", "model"]
