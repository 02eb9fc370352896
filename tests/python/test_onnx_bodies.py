"""Subgraphs survive reading and writing: the checker accepts the result, and ONNX Runtime gives the same answers."""

import json

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper
from onnx.helper import make_node as node

from rewriting import refusal, rewrite
from support import make_model, port, quantd, run_ort

X = np.array([1, -2, 3], np.float32)
INPUTS = {"x": ("float32", [3]), "c": ("bool", [])}
OUTPUTS = {"y": ("float32", [3])}


def body(nodes, outputs, inputs=(), weights=None):
    """Ports that are given by name alone are untyped."""

    def ports(listed):
        return [onnx.ValueInfoProto(name=each) if isinstance(each, str) else each for each in listed]

    tensors = [numpy_helper.from_array(array, name) for name, array in (weights or {}).items()]
    return helper.make_graph(nodes, "body", ports(inputs), ports(outputs), tensors)


def branch(then, otherwise, outputs=("y",)):
    return node("If", ["c"], outputs, then_branch=then, else_branch=otherwise)


def graphs_of(graph):
    yield graph
    for each in graph.node:
        for attribute in each.attribute:
            if attribute.HasField("g"):
                yield from graphs_of(attribute.g)


def assert_answers(model, folder, when_true, when_false):
    result = rewrite(model, folder)
    onnx.checker.check_model(result, full_check=True)
    for condition, want in [(True, when_true), (False, when_false)]:
        np.testing.assert_array_equal(run_ort(result, {"x": X, "c": np.array(condition)})[0], want)
    return result


def test_a_capture_passes_through_the_bodies_between(tmp_path):
    inner = branch(body([node("Add", ["a", "b"], ["t"])], ["t"]), body([node("Neg", ["x"], ["t"])], ["t"]), ["u"])
    outer = branch(body([node("Abs", ["x"], ["b"]), inner], ["u"]), body([node("Mul", ["a", "x"], ["u"])], ["u"]))
    # The node that makes `a` comes last, so only the capture can put it first.
    model = make_model([outer, node("Relu", ["x"], ["a"])], INPUTS, OUTPUTS)
    assert_answers(model, tmp_path, np.maximum(X, 0) + abs(X), np.maximum(X, 0) * X)


def test_a_constant_is_stored_once_in_the_graph_that_needs_it(tmp_path):
    then = body([node("Add", ["x", "both"], ["t"]), node("Mul", ["t", "one"], ["u"])], ["u"])
    otherwise = body([node("Sub", ["x", "both"], ["t"])], ["t"])
    later = node("Constant", [], ["both"], value=numpy_helper.from_array(X * 10))
    model = make_model([branch(then, otherwise), later], INPUTS, OUTPUTS, {"one": X * 2})
    result = assert_answers(model, tmp_path, 11 * X * 2 * X, -9 * X)
    assert [weight.name for weight in result.graph.initializer] == ["both"]
    assert sorted(weight.name for graph in graphs_of(result.graph) for weight in graph.initializer) == ["both", "one"]


@pytest.mark.parametrize(("output", "want"), [("x", X), ("outer", X * 2), ("own", X * 3)])
def test_an_output_that_no_node_of_the_body_makes(tmp_path, output, want):
    then = body([], [output], weights={"own": X * 3})
    model = make_model([branch(then, body([], ["x"]))], INPUTS, OUTPUTS, {"outer": X * 2})
    assert_answers(model, tmp_path, want, X)


def test_an_output_that_is_listed_twice(tmp_path):
    twice = body([node("Neg", ["x"], ["t"])], ["t", "t"])
    nodes = [branch(twice, body([], ["x", "x"]), ["p", "q"]), node("Add", ["p", "q"], ["y"])]
    assert_answers(make_model(nodes, INPUTS, OUTPUTS), tmp_path, -2 * X, 2 * X)


def test_a_name_that_one_body_captures_and_its_sibling_defines(tmp_path):
    then = body([node("Neg", ["a"], ["y"])], ["y"])
    otherwise = body([node("Add", ["a", "x"], ["y"])], ["y"], weights={"a": X * 5})
    model = make_model([node("Abs", ["x"], ["a"]), branch(then, otherwise)], INPUTS, OUTPUTS)
    assert_answers(model, tmp_path, -abs(X), 6 * X)


def test_a_loop_whose_input_shadows_an_outer_tensor(tmp_path):
    inputs = [port("i", "int64", []), port("c", "bool", []), "x"]
    step = body([node("Add", ["x", "a"], ["sum"])], ["c", "sum"], inputs)
    nodes = [node("Abs", ["x"], ["a"]), node("Loop", ["n", "c", "x"], ["y"], body=step)]
    assert_answers(make_model(nodes, INPUTS, OUTPUTS, {"n": np.int64(4)}), tmp_path, X + 4 * abs(X), X)


def test_a_body_that_reads_what_nothing_defines(tmp_path):
    model = make_model([branch(body([], ["ghost"]), body([], ["x"]))], INPUTS, OUTPUTS)
    assert "'ghost' is not an input" in refusal(model, tmp_path)


def test_a_body_that_reads_the_output_of_its_node(tmp_path):
    model = make_model([branch(body([], ["y"]), body([], ["x"]))], INPUTS, OUTPUTS)
    assert "cycle" in refusal(model, tmp_path)


def test_captures_that_multiply_are_refused(tmp_path):
    names = [f"t{i}" for i in range(4000)]
    bodies = {f"b{i}": body([], names[i::200]) for i in range(200)}
    model = make_model([node("Many", [], ["y"], **bodies)], INPUTS, OUTPUTS)
    model.graph.input.extend(helper.make_tensor_value_info(name, TensorProto.FLOAT, []) for name in names)
    assert "read outer tensors in more than" in refusal(model, tmp_path)


def test_inspect_looks_inside_bodies(tmp_path):
    then = body([node("MatMul", ["x", "w"], ["t"], "inner"), node("Frobnicate", ["t"], ["u"])], ["u"])
    otherwise = body([node("MatMul", ["x", "w"], ["t"], "other")], ["t"])
    model = make_model([branch(then, otherwise)], INPUTS, OUTPUTS, {"w": np.eye(3, dtype=np.float32)})
    onnx.save(model, tmp_path / "m.onnx")
    survey = json.loads(quantd("inspect", tmp_path / "m.onnx", "--json").stdout)
    assert {layer["name"] for layer in survey["layers"]} == {"inner", "other"}
    assert {each["op"]: each["nodes"] for each in survey["operators"]} == {"Frobnicate": 1, "If": 1, "MatMul": 2}
    assert "Frobnicate" in survey["unsupported"]
    assert survey["weight_bytes"] == 36
