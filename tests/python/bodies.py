"""Building the bodies of If, Loop and Scan."""

import numpy as np
import onnx
from onnx import helper, numpy_helper

from support import port


def node(op, inputs, outputs, **attributes):
    """Names are separated by spaces, and `_` is an omitted one."""
    names = [["" if name == "_" else name for name in text.split()] for text in (inputs, outputs)]
    return helper.make_node(op, *names, **attributes)


def body(nodes, outputs, inputs=None, weights=None):
    """Ports map names to (dtype, shape), or are a string of names that have no declared type."""

    def ports(described):
        if isinstance(described, str):
            return [onnx.ValueInfoProto(name=name) for name in described.split()]
        return [port(name, *kind) for name, kind in (described or {}).items()]

    constants = [numpy_helper.from_array(np.asarray(array), name) for name, array in (weights or {}).items()]
    return helper.make_graph(nodes, "body", ports(inputs), ports(outputs), constants)


def loop_body(nodes, states, outputs, condition="going"):
    """It takes `i`, `go` and the states. Unless it makes a condition of its own, it goes on."""
    keeps_going = [node("Identity", "go", "going")] if condition == "going" else []
    inputs = {"i": (np.int64, []), "go": (np.bool_, [])} | states
    return body(keeps_going + nodes, {condition: (np.bool_, [])} | outputs, inputs)


def all_nodes(graph):
    for each in graph.node:
        yield each
        for attribute in each.attribute:
            yield from all_nodes(attribute.g)
