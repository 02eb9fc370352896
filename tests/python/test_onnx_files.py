"""Reading and writing ONNX files, against the onnx package."""

import gzip
import io
import zipfile

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

from rewriting import refusal, rewrite
from support import TYPES, make_model, port, run_ort

X = {"x": np.array([[1, 2]], np.float32)}


def small_model(opset=17):
    nodes = [helper.make_node("MatMul", ["x", "w"], ["h"], "product"), helper.make_node("Relu", ["h"], ["y"], "relu")]
    ports = ({"x": ("float32", ["batch", 2])}, {"y": ("float32", ["batch", 2])})
    return make_model(nodes, *ports, {"w": np.array([[1, -2], [3, 4]], np.float32)}, opset)


def extremes(dtype):
    if dtype == "bool":
        return np.array([True, False, True])
    limits = np.finfo(dtype) if dtype.startswith("float") else np.iinfo(dtype)
    return np.array([limits.min, 1, limits.max], dtype)


def weights_of(model):
    return {weight.name: numpy_helper.to_array(weight) for weight in model.graph.initializer}


@pytest.mark.parametrize("raw", [False, True])
@pytest.mark.parametrize("dtype", TYPES)
def test_weights_keep_their_values(dtype, raw, tmp_path):
    values = extremes(dtype)
    model = make_model([helper.make_node("Identity", ["w"], ["y"])], {}, {"y": (dtype, [3])})
    code = helper.np_dtype_to_tensor_dtype(values.dtype)
    model.graph.initializer.append(helper.make_tensor("w", code, [3], values.tobytes() if raw else values, raw))
    np.testing.assert_array_equal(weights_of(rewrite(model, tmp_path))["w"], values, strict=True)


@pytest.mark.parametrize(
    ("attribute", "expected"),
    [
        ({"value": numpy_helper.from_array(np.eye(2, dtype=np.int8))}, np.eye(2, dtype=np.int8)),
        ({"value": numpy_helper.from_array(np.zeros((0, 3)))}, np.zeros((0, 3))),
        ({"value_int": -3}, np.array(-3)),
        ({"value_ints": [1, 2]}, np.array([1, 2])),
        ({"value_float": 0.5}, np.array(0.5, np.float32)),
        ({"value_floats": [0.5]}, np.array([0.5], np.float32)),
    ],
)
def test_constant_nodes_become_weights(attribute, expected, tmp_path):
    model = make_model([helper.make_node("Constant", [], ["y"], **attribute)], {}, ["y"])
    result = rewrite(model, tmp_path)
    assert not result.graph.node
    np.testing.assert_array_equal(weights_of(result)["y"], expected, strict=True)


def test_what_quantd_does_not_interpret_is_carried_through(tmp_path):
    model = small_model()
    helper.set_model_props(model, {"labels": "cat,dog"})
    model.model_version = 7
    for part in (model, model.graph, model.graph.node[0], model.graph.input[0], model.graph.output[0]):
        part.doc_string = type(part).__name__
    result = rewrite(model, tmp_path)
    assert result.producer_name == "quantd"
    model.producer_name, model.producer_version = result.producer_name, result.producer_version
    assert result == model


def test_an_untidy_model_is_tidied(tmp_path):
    model = small_model(opset=8)
    expected = run_ort(model, X)
    model.ir_version = 3
    model.graph.name = ""
    model.graph.node.reverse()
    model.graph.node[0].name = "product"
    model.graph.node[0].domain = "ai.onnx"
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_value = -1
    model.graph.input.append(port("w", "float32", [2, 2]))
    model.graph.initializer.append(numpy_helper.from_array(np.zeros(9), "unread"))
    model.graph.value_info.append(port("h", "int8", [7]))

    result = rewrite(model, tmp_path)
    assert [value.name for value in result.graph.input] == ["x"]
    assert list(weights_of(result)) == ["w"]
    assert result.ir_version == 4
    np.testing.assert_array_equal(run_ort(result, X), expected)


def zip_of(name):
    with zipfile.ZipFile(stream := io.BytesIO(), "w") as archive:
        archive.writestr(name, b"data")
    return stream.getvalue()


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "empty"),
        (b"hello, world\n", "text"),
        (b"<!DOCTYPE html><title>404</title>", "web page"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:0\n", "git lfs pull"),
        (zip_of("archive/data.pkl"), "PyTorch checkpoint"),
        (zip_of("x.npy"), ".npz"),
        (zip_of("model.pb"), "zip archive"),
        (gzip.compress(b"data", mtime=0), "gzip"),
        (bytes(100), "not an ONNX model"),
        (b"\xff" * 100, "not an ONNX model"),
        (small_model().SerializeToString()[:50], "truncated at byte 50"),
        (small_model().SerializeToString().replace(b"relu", b"re\0u"), "NUL"),
        (small_model().SerializeToString() * 2, "occurs again"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_that_is_no_model_is_named(content, cause, tmp_path):
    message = refusal(content, tmp_path)
    assert message.startswith("invalid_model")
    assert cause in message


def weight(**fields):
    return lambda graph: graph.initializer[0].CopyFrom(TensorProto(name="w", **fields))


def node(*arguments, **attributes):
    return lambda graph: graph.node.append(helper.make_node(*arguments, **attributes))


def model_input(value):
    return lambda graph: graph.input.append(value)


def sparse_weight(graph):
    graph.sparse_initializer.add().values.name = "thin"


def cycle(graph):
    graph.node[0].input[0] = "y"


def repeated_attribute(graph):
    graph.node[1].attribute.extend([helper.make_attribute("a", 1)] * 2)


FLOAT = TensorProto.FLOAT
INVALID = {
    "weight 'w': float32 [2, 2] takes 16 bytes, but it has 4": weight(data_type=FLOAT, dims=[2, 2], raw_data=bytes(4)),
    "takes 4 elements, but it has 1": weight(data_type=FLOAT, dims=[2, 2], float_data=[1]),
    "a field that is not for float32": weight(data_type=FLOAT, int64_data=[1]),
    "both raw_data and": weight(data_type=FLOAT, float_data=[1], raw_data=bytes(4)),
    "negative dimension": weight(data_type=FLOAT, dims=[-1, -1], float_data=[1]),
    "too large": weight(data_type=FLOAT, dims=[2**62, 4], raw_data=b""),
    "not a bool": weight(data_type=TensorProto.BOOL, raw_data=b"\2"),
    "128, which does not fit int8": weight(data_type=TensorProto.INT8, int32_data=[128]),
    "no element type": weight(),
    "tensor 'h' is defined twice": node("Relu", ["x"], ["h"]),
    "tensor 'x' is defined twice": model_input(port("x", "float32", [1])),
    "tensor 'w' is defined twice": node("Constant", [], ["w"], value_int=1),
    "tensor 'nowhere' is not an input": node("Relu", ["nowhere"], ["z"]),
    "contain ':'": node("quantd:Relu", ["x"], ["z"]),
    "cycle": cycle,
    "weight 'thin': it has no element type": sparse_weight,
    "its external data has no location": weight(data_type=FLOAT, data_location=TensorProto.EXTERNAL),
    "attribute 'a': its name is empty or repeated": repeated_attribute,
    "input 'z': it has no tensor type": model_input(onnx.ValueInfoProto(name="z")),
}
UNSUPPORTED = {
    "weight 'w': its element type, complex64": weight(data_type=TensorProto.COMPLEX64, float_data=[1, 2]),
    "9 dimensions": weight(data_type=FLOAT, dims=[1] * 9, float_data=[1]),
    "input 'z': its element type, string": model_input(helper.make_tensor_value_info("z", TensorProto.STRING, [1])),
    "input 'z': it is a sequence": model_input(helper.make_tensor_sequence_value_info("z", FLOAT, [1])),
    "attribute 'value_string'": node("Constant", [], ["z"], value_string="text"),
    "(If): attribute 'branches'": lambda graph: graph.node.append(
        helper.make_node("If", ["x"], ["z"], branches=[onnx.GraphProto()])
    ),
}


@pytest.mark.parametrize("cause", INVALID | UNSUPPORTED)
def test_a_flaw_is_named(cause, tmp_path):
    model = small_model()
    (INVALID | UNSUPPORTED)[cause](model.graph)
    message = refusal(model, tmp_path)
    assert message.startswith("invalid_model" if cause in INVALID else "unsupported")
    assert cause in message
