"""If, Loop and Scan, against ONNX Runtime."""

import itertools

import numpy as np
import onnx
import pytest

from bodies import body, loop_body, node
from support import make_model, ports_of, quantd, run_ort, run_quantd

ANY = (np.float32, None)
RANDOM = np.random.default_rng(0)


def normal(*shape):
    return RANDOM.standard_normal(shape).astype(np.float32)


def check(folder, nodes, feed, outputs, weights=None, opset=17):
    inputs = {name: (array.dtype, [None] * array.ndim) for name, array in feed.items()}
    model = make_model(nodes, inputs, dict.fromkeys(outputs.split(), ANY), weights, opset)
    wanted = run_ort(model, feed, optimize=False)
    for options in ([], ["--no-fusion"]):
        for want, got in zip(wanted, run_quantd(model, feed, folder, *options), strict=True):
            assert got.shape == want.shape
            np.testing.assert_allclose(got, want, rtol=1e-4, atol=1e-5)


def refusal(folder, nodes, feed, outputs="y"):
    onnx.save(make_model(nodes, ports_of(feed), dict.fromkeys(outputs.split(), ANY)), folder / "bad.onnx")
    np.savez(folder / "in.npz", **feed)
    return quantd("run", folder / "bad.onnx", "--inputs", folder / "in.npz", "-o", folder / "out.npz", status=1).stderr


@pytest.mark.parametrize(("outer", "inner"), list(itertools.product([False, True], repeat=2)))
def test_nested_branches_see_outer_tensors_and_weights(tmp_path, outer, inner):
    nested = node(
        "If",
        "inner",
        "chosen",
        then_branch=body([node("MatMul", "r wt", "p")], {"p": ANY}),
        else_branch=body([node("Neg", "x", "n")], {"n": ANY}),
    )
    nodes = [
        node("Relu", "x", "r"),
        node("Transpose", "w", "wt"),
        node(
            "If",
            "outer",
            "picked",
            then_branch=body([nested], {"chosen": ANY}),
            else_branch=body([node("ReduceSum", "r", "s", keepdims=0)], {"s": ANY}),
        ),
        node("Sigmoid", "picked", "y"),
    ]
    feed = {"x": normal(2, 5), "outer": np.array(outer), "inner": np.array([inner])}
    check(tmp_path, nodes, feed, "y", {"w": normal(3, 5)})


@pytest.mark.parametrize("width", [1, 4])
def test_a_rank_that_depends_on_a_size_is_not_assumed(tmp_path, width):
    """PyTorch writes squeeze like this. An old Softmax after it means something else at each rank."""
    squeeze = node(
        "If",
        "is_one",
        "squeezed",
        then_branch=body([node("Squeeze", "x", "a", axes=[2])], {"a": ANY}),
        else_branch=body([node("Identity", "x", "b")], {"b": ANY}),
    )
    nodes = [node("Shape", "x", "shape"), node("Gather", "shape two", "last"), node("Equal", "last one", "is_one")]
    nodes += [squeeze, node("Softmax", "squeezed", "y", axis=1)]
    check(tmp_path, nodes, {"x": normal(2, 3, width)}, "y", {"one": np.int64(1), "two": np.int64(2)}, opset=11)


def test_an_untaken_branch_is_not_run(tmp_path):
    branches = {
        "then_branch": body([node("Abs", "x", "a")], {"a": ANY}),
        "else_branch": body([node("Gather", "x index", "b")], {"b": ANY}),
    }
    feed = {"x": normal(3), "index": np.array([7]), "c": np.array(True)}
    check(tmp_path, [node("If", "c", "y", **branches)], feed, "y")
    message = refusal(tmp_path, [node("If", "c", "y", **branches)], feed | {"c": np.array(False)})
    assert "(If): node 'b' (Gather)" in message


@pytest.mark.parametrize("trips", [0, 1, 40])
def test_states_swap_and_grow_while_elements_pile_up(tmp_path, trips):
    nodes = [
        node("Identity", "b", "next_a"),
        node("Identity", "a", "next_b"),
        node("Concat", "trail a", "longer", axis=0),
        node("Cast", "i", "number", to=onnx.TensorProto.FLOAT),
        node("Mul", "a number", "element"),
    ]
    outputs = {"next_a": ANY, "next_b": ANY, "longer": ANY, "element": (np.float32, [3])}
    steps = loop_body(nodes, dict.fromkeys(["a", "b", "trail"], ANY), outputs)
    feed = {"trips": np.array(trips), "x": normal(3), "z": normal(3), "empty": normal(0)}
    check(tmp_path, [node("Loop", "trips _ x z empty", "p q r s", body=steps)], feed, "p q r s")


@pytest.mark.parametrize("starts", [False, True])
def test_a_loop_ends_on_its_condition(tmp_path, starts):
    nodes = [node("Add", "v v", "doubled"), node("Less", "doubled limit", "small")]
    steps = loop_body(nodes, {"v": ANY}, {"doubled": ANY}, condition="small")
    feed = {"starts": np.array(starts), "x": np.array(1.5, np.float32), "limit": np.array(100, np.float32)}
    check(tmp_path, [node("Loop", "_ starts x", "y", body=steps)], feed, "y")


def test_a_state_may_change_its_rank(tmp_path):
    nodes = [node("Softmax", "v", "soft", axis=1), node("Concat", "soft v", "both", axis=0)]
    nodes += [node("Unsqueeze", "both", "deeper", axes=[0])]
    steps = loop_body(nodes, {"v": ANY}, {"deeper": ANY})
    feed = {"trips": np.array(3), "x": normal(2, 3)}
    check(tmp_path, [node("Loop", "trips _ x", "y", body=steps)], feed, "y", opset=11)


def test_a_convolution_in_a_loop_is_compiled_like_any_other(tmp_path):
    nodes = [node("Conv", "v w", "c", pads=[1] * 4), node("Add", "c x", "sum"), node("Relu", "sum", "r")]
    steps = loop_body(nodes, {"v": ANY}, {"r": ANY})
    feed = {"trips": np.array(3), "x": normal(1, 8, 5, 6)}
    check(tmp_path, [node("Loop", "trips _ x", "y", body=steps)], feed, "y", {"w": normal(8, 8, 3, 3) / 8})


@pytest.mark.parametrize(("axis_in", "axis_out", "backwards"), list(itertools.product([0, 1, -1], [0, 1, -1], [0, 1])))
def test_scan_along_any_axis_in_either_direction(tmp_path, axis_in, axis_out, backwards):
    nodes = [node("Add", "total item", "sum"), node("Mul", "sum gain", "element")]
    scan = node(
        "Scan",
        "zero x",
        "last pile",
        body=body(nodes, {"sum": ANY, "element": ANY}, {"total": ANY, "item": ANY}),
        num_scan_inputs=1,
        scan_input_axes=[axis_in],
        scan_input_directions=[backwards],
        scan_output_axes=[axis_out],
        scan_output_directions=[1 - backwards],
    )
    x = normal(2, 3, 4)
    check(tmp_path, [scan], {"zero": x.sum(axis_in), "x": x, "gain": normal(1)}, "last pile")


def test_refusals_name_their_cause(tmp_path):
    feed = {"c": np.array(True), "x": normal(3), "z": normal(4), "trips": np.array(2)}
    plain = body([node("Abs", "x", "a")], {"a": ANY})

    unknown = body([node("Frobnicate", "x", "b")], {"b": ANY})
    assert "not support: Frobnicate" in refusal(
        tmp_path, [node("If", "c", "y", then_branch=plain, else_branch=unknown)], feed
    )
    two = body([node("Abs", "x", "a"), node("Neg", "x", "b")], {"a": ANY, "b": ANY})
    assert "else_branch has 0 inputs and 2 outputs" in refusal(
        tmp_path, [node("If", "c", "y", then_branch=plain, else_branch=two)], feed
    )
    growing = loop_body([node("Concat", "v v", "w", axis=0), node("Abs", "v", "e")], {"v": ANY}, {"w": ANY, "e": ANY})
    assert "iteration 1: a scan output changed" in refusal(
        tmp_path, [node("Loop", "trips c x", "last y", body=growing)], feed
    )
    pairs = body([node("Add", "a b", "e")], {"e": ANY}, {"a": ANY, "b": ANY})
    assert "differ in length" in refusal(tmp_path, [node("Scan", "x z", "y", body=pairs, num_scan_inputs=2)], feed)
