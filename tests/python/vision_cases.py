"""Cases for the image operators, which want what ONNX Runtime or ONNX's reference evaluator gives."""

import numpy as np
from onnx import helper
from onnx.reference import ReferenceEvaluator

from operator_cases import Case
from support import make_model, ports_of, run_ort

ORACLE_OPSET = 21


def normal(rng, *shape, dtype=np.float32):
    return np.asarray(rng.normal(0, 1, shape), dtype)


def floats(*values):
    return np.array(values, np.float32)


def pick(rng, *choices):
    return choices[rng.integers(len(choices))]


def lone_node(op, inputs, attributes, dtypes=None, opset=ORACLE_OPSET):
    """A model of one node, and its feed. Without `dtypes`, it has one output, of the first input's type."""
    dtypes = dtypes or [inputs[0].dtype]
    node, feed = Case(op, inputs, [np.zeros(0, dtype) for dtype in dtypes], attributes).node("lone")
    outputs = {name: (dtype, None) for name, dtype in zip(node.output, dtypes, strict=True)}
    domain, _, node.op_type = op.rpartition(":")
    model = make_model([node], ports_of(feed), outputs, opset=opset)
    if domain:
        node.domain = model.graph.node[0].domain = domain
        model.opset_import.append(helper.make_opsetid(domain, 1))
    return model, feed


def as_ort(op, *inputs, dtypes=None, ulps=64, **attributes):
    want = run_ort(*lone_node(op, list(inputs), attributes, dtypes), optimize=False)
    return Case(op, list(inputs), want, attributes, ulps, floor=1)


def as_reference(op, *inputs, ulps=64, **attributes):
    model, feed = lone_node(op, list(inputs), attributes)
    return Case(op, list(inputs), ReferenceEvaluator(model).run(None, feed), attributes, ulps, floor=1)
