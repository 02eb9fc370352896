"""Model-local functions are inlined as a model is read, and sparse tensors are made dense."""

import numpy as np
import onnx
import pytest
from onnx import AttributeProto, helper, numpy_helper
from onnx.helper import make_node as node

from quantizing import quantize
from rewriting import refusal, rewrite
from support import make_model, run_ort

X = np.array([1, -2, 3], np.float32)


def call(name, inputs, outputs, label=None, **attributes):
    return node(name, inputs, outputs, label, domain="local", **attributes)


def referring(made, kind=AttributeProto.FLOAT, **references):
    made.attribute.extend(AttributeProto(name=name, ref_attr_name=to, type=kind) for name, to in references.items())
    return made


def function(name, inputs, outputs, nodes, opset=17, overload=None, **defaults):
    imports = [helper.make_opsetid("", opset), helper.make_opsetid("local", 1)]
    protos = [helper.make_attribute(*each) for each in defaults.items()]
    return helper.make_function("local", name, inputs, outputs, nodes, imports, [], protos, overload=overload)


def model_of(nodes, *functions, weights=None, shape=(3,)):
    model = make_model(nodes, {"x": ("float32", shape)}, {"y": ("float32", shape)}, weights)
    model.ir_version = 10
    model.opset_import.append(helper.make_opsetid("local", 1))
    model.functions.extend(functions)
    return model


def graph_of(nodes, output):
    return helper.make_graph(nodes, "body", [], [onnx.ValueInfoProto(name=output)])


def inlined(model, folder, want):
    result = rewrite(model, folder)
    assert not result.functions
    assert [opset.domain for opset in result.opset_import] == [""]
    np.testing.assert_allclose(run_ort(result, {"x": X})[0], want, rtol=1e-6)
    return result


def leak(slope):
    return np.where(X > 0, X, slope * X)


LEAK = referring(node("LeakyRelu", ["a"], ["b"]), alpha="slope")


def test_nested_calls_keep_their_tensors_apart(tmp_path):
    twice = function("Twice", ["y"], ["x"], [node("Identity", ["y"], ["t"]), node("Add", ["t", "y"], ["x"], "add")])
    both = function("Both", ["a"], ["b"], [call("Twice", ["a"], ["t"], "one"), call("Twice", ["t"], ["b"], "two")])
    nodes = [node("Neg", ["x"], ["top/t"]), call("Both", ["top/t"], ["y"], "top")]
    result = inlined(model_of(nodes, twice, both), tmp_path, -4 * X)
    assert [each.name for each in result.graph.node] == ["", "top/one/t", "top/one/add", "top/two/t", "top/two/add"]


@pytest.mark.parametrize(
    ("given", "outer", "inner", "slope"),
    [
        ({"k": 0.5}, {"k": 0.4}, {"slope": 0.3}, 0.5),
        ({}, {"k": 0.4}, {"slope": 0.3}, 0.4),
        ({}, {}, {"slope": 0.3}, 0.3),
        ({}, {}, {}, 0.01),
    ],
)
def test_an_attribute_comes_from_the_nearest_that_gives_it(tmp_path, given, outer, inner, slope):
    functions = [
        function("Leak", ["a"], ["b"], [LEAK], **inner),
        function("Outer", ["a"], ["b"], [referring(call("Leak", ["a"], ["b"]), slope="k")], **outer),
    ]
    inlined(model_of([call("Outer", ["x"], ["y"], **given)], *functions), tmp_path, leak(slope))


def test_a_constant_from_an_attribute(tmp_path):
    nodes = [referring(node("Constant", [], ["k"]), AttributeProto.TENSOR, value="by"), node("Mul", ["a", "k"], ["b"])]
    scale = call("Scale", ["x"], ["y"], by=numpy_helper.from_array(X))
    inlined(model_of([scale], function("Scale", ["a"], ["b"], nodes)), tmp_path, X * X)


def test_omitted_inputs_and_outputs(tmp_path):
    nodes = [node("Clip", ["a", "low", "high"], ["b"]), node("Neg", ["b"], ["c"])]
    calls = [call("F", ["x", "", "two"], ["", "t"]), call("F", ["t"], ["y"])]
    model = model_of(calls, function("F", ["a", "low", "high"], ["b", "c"], nodes), weights={"two": np.float32(2)})
    inlined(model, tmp_path, -np.minimum(X, 2))


def test_outputs_that_are_inputs_or_are_listed_twice(tmp_path):
    echo = function("Echo", ["a"], ["a", "b", "b"], [node("Abs", ["a"], ["b"])])
    nodes = [call("Echo", ["x"], ["p", "q", "r"]), node("Sum", ["p", "q", "r"], ["y"])]
    inlined(model_of(nodes, echo), tmp_path, X + 2 * abs(X))


def test_overloads(tmp_path):
    functions = [function("F", ["a"], ["b"], [node(op, ["a"], ["b"])], overload=op) for op in ["Neg", "Relu"]]
    nodes = [call("F", ["x"], ["t"], overload="Neg"), call("F", ["t"], ["y"], overload="Relu")]
    inlined(model_of(nodes, *functions), tmp_path, np.maximum(-X, 0))


def test_calls_and_references_inside_bodies(tmp_path):
    then = graph_of([referring(call("Leak", ["a"], ["t"]), slope="k")], "t")
    choose = node("If", ["c"], ["b"], then_branch=then, else_branch=graph_of([], "a"))
    functions = [function("Leak", ["a"], ["b"], [LEAK]), function("Choose", ["c", "a"], ["b"], [choose])]
    body = graph_of([call("Choose", ["yes", "x"], ["t"], k=0.5)], "t")
    top = node("If", ["yes"], ["y"], then_branch=body, else_branch=graph_of([], "x"))
    inlined(model_of([top], *functions, weights={"yes": np.array(True)}), tmp_path, leak(0.5))


def test_a_graph_as_an_argument_reads_the_tensors_of_its_caller(tmp_path):
    choose = referring(node("If", ["c"], ["b"]), AttributeProto.GRAPH, then_branch="work", else_branch="work")
    run = function("Run", ["c"], ["b"], [node("Not", ["c"], ["x"]), choose])
    # It calls Run again, which is no recursion.
    work = graph_of([call("Run", ["yes"], ["t"], work=graph_of([node("Neg", ["x"], ["b"])], "b"))], "t")
    inlined(model_of([call("Run", ["yes"], ["y"], work=work)], run, weights={"yes": np.array(True)}), tmp_path, -X)


def test_a_function_may_have_an_opset_at_which_its_operators_are_the_same(tmp_path):
    model = model_of([call("F", ["x"], ["y"])], function("F", ["a"], ["b"], [node("Neg", ["a"], ["b"])], opset=13))
    assert inlined(model, tmp_path, -X).opset_import[0].version == 17


def test_a_model_that_leaves_the_default_opset_to_its_functions(tmp_path):
    model = model_of([call("F", ["x"], ["y"])], function("F", ["a"], ["b"], [node("Neg", ["a"], ["b"])], opset=13))
    del model.opset_import[0]
    assert inlined(model, tmp_path, -X).opset_import[0].version == 13


def chain(length, calls):
    """Each function calls the next so many times."""

    def nodes(i):
        return [call(f"F{i + 1}", [f"t{k}"], [f"t{k + 1}"]) for k in range(calls)]

    last = function(f"F{length}", ["a"], ["b"], [node("Neg", ["a"], ["b"])])
    return [function(f"F{i}", ["t0"], [f"t{calls}"], nodes(i)) for i in range(length)] + [last]


def simple(*nodes, name="F0", opset=17):
    return function(name, ["a"], ["b"], nodes, opset)


REFUSED = {
    "function 'F0': it calls itself": [simple(call("G", ["a"], ["b"])), simple(call("F0", ["a"], ["b"]), name="G")],
    "expand to too many nodes": chain(40, 2),
    "nested more than 64 deep": chain(100, 1),
    "function 'F0': operator Softmax: it is written for opset 11": [simple(node("Softmax", ["a"], ["b"]), opset=11)],
    "function 'F0': tensor 'x' is not defined": [simple(node("Neg", ["x"], ["b"]))],
    "function 'F0' is defined twice": [simple(), simple()],
    "is called with 1 and 1": [function("F0", [], ["b"], [])],
}


@pytest.mark.parametrize("cause", REFUSED)
def test_a_refusal(tmp_path, cause):
    assert cause in refusal(model_of([call("F0", ["x"], ["y"])], *REFUSED[cause]), tmp_path)


def test_a_reference_outside_any_function(tmp_path):
    model = model_of([referring(node("LeakyRelu", ["x"], ["y"]), alpha="slope")])
    assert "refers to attribute 'slope'" in refusal(model, tmp_path)


def test_a_rule_matches_a_layer_by_its_caller(tmp_path, rng):
    dense = function("Dense", ["a", "w"], ["b"], [node("MatMul", ["a", "w"], ["b"], "product")])
    nodes = [call("Dense", ["x", "w1"], ["h"], "first"), call("Dense", ["h", "w2"], ["y"], "second")]
    weights = {name: rng.standard_normal((64, 64), np.float32) for name in ["w1", "w2"]}
    model = model_of(nodes, dense, weights=weights, shape=(1, 64))
    result = quantize(tmp_path, model, precision="w8", layers=[{"match": "second/*", "precision": "keep"}])
    assert result.precisions == {"first/product": "w8", "second/product": "keep"}
    assert result.sqnr_db({"x": rng.standard_normal((1, 64), np.float32)}) > 30


def sparse(indices, dims=(2, 3)):
    values = numpy_helper.from_array(np.array([5, 7], np.float32), "w")
    return helper.make_sparse_tensor(values, numpy_helper.from_array(np.array(indices)), dims)


def sparse_model(weight, in_node=False):
    nodes = [node("Constant", [], ["w"], sparse_value=weight)] * in_node + [node("Add", ["x", "w"], ["y"])]
    model = make_model(nodes, {"x": ("float32", [3])}, {"y": ("float32", [2, 3])})
    model.graph.sparse_initializer.extend([] if in_node else [weight])
    return model


@pytest.mark.parametrize(("indices", "in_node"), [([1, 5], False), ([[0, 1], [1, 2]], True)])
def test_a_sparse_weight(tmp_path, indices, in_node):
    inlined(sparse_model(sparse(indices), in_node), tmp_path, X + np.array([[0, 5, 0], [0, 0, 7]]))


@pytest.mark.parametrize(
    ("weight", "cause"),
    [
        (sparse([1, 6]), "index 1 is out of range"),
        (sparse([[0, 3], [1, 2]]), "index 0 is out of range"),
        (sparse([1]), "one position for each value"),
        (sparse([1, 2], [2**20, 2**20]), "at most 1 GiB"),
    ],
    ids=range(4),
)
def test_a_bad_sparse_weight(tmp_path, weight, cause):
    assert cause in refusal(sparse_model(weight), tmp_path)
