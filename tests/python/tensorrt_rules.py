"""What TensorRT's ONNX parser demands of a quantized model, as a list of the ways in which one falls short."""

import numpy as np
from onnx import TensorProto, helper, numpy_helper

FOREIGN_MARKS = ("QLinear", "Integer", "DynamicQuantize", "QGemm", "NBits")
WEIGHTED = ("Conv", "ConvTranspose", "Gemm", "MatMul")


def attribute(node, name, default):
    return next((helper.get_attribute_value(each) for each in node.attribute if each.name == name), default)


def walk(graph):
    yield graph
    for node in graph.node:
        for each in node.attribute:
            if each.type == each.GRAPH:
                yield from walk(each.g)


class Checker:
    def __init__(self, model):
        graphs = list(walk(model.graph))
        self.nodes = [node for graph in graphs for node in graph.node]
        self.constants = {tensor.name: tensor for graph in graphs for tensor in graph.initializer}
        self.makers = {name: node for node in self.nodes for name in node.output}

    def made_by(self, name, kind):
        node = self.makers.get(name)
        return node if node is not None and node.op_type == kind else None

    def check_parameters(self, node):
        if len(node.input) < 3 or any(name not in self.constants for name in node.input[1:]):
            yield "parameters are not constants"
            return
        scale, zero_point = (numpy_helper.to_array(self.constants[name]) for name in node.input[1:])
        if zero_point.dtype != np.int8:
            yield f"codes are {zero_point.dtype}"
        if zero_point.any():
            yield "a zero point is not 0"
        if not (np.isfinite(scale) & (scale > 0)).all():
            yield "a scale is not positive"
        if node.input[0] not in self.constants and scale.size != 1:
            yield "an activation has several scales"

    def check_output_axis(self, node):
        transpose = self.made_by(node.input[1], "Transpose")
        restore = self.made_by(transpose.input[0] if transpose else node.input[1], "DequantizeLinear")
        if restore is None or restore.input[0] not in self.constants:
            return
        last = len(self.constants[restore.input[0]].dims) - 1
        wanted = {"Conv": 0, "ConvTranspose": 1, "Gemm": 1 - attribute(node, "transB", 0), "MatMul": last}[node.op_type]
        if attribute(restore, "axis", 1) != (1 - wanted if transpose else wanted):
            yield "weights are not scaled by output channel"

    def holds_codes(self, name):
        is_stored = name in self.constants and self.constants[name].data_type in (TensorProto.INT8, TensorProto.UINT8)
        return is_stored or self.made_by(name, "QuantizeLinear") is not None

    def check(self, node):
        if any(mark in node.op_type for mark in FOREIGN_MARKS):
            yield "not QDQ"
        if node.op_type == "Sum" and len(node.input) == 1:
            yield "a shield"
        if node.op_type in ("QuantizeLinear", "DequantizeLinear"):
            yield from self.check_parameters(node)
        elif any(self.holds_codes(name) for name in node.input):
            yield "it reads codes"
        if node.op_type == "DequantizeLinear" and not self.holds_codes(node.input[0]):
            yield "it restores something other than 8-bit weights or a QuantizeLinear"
        if node.op_type in WEIGHTED:
            yield from self.check_output_axis(node)
            if len(node.input) > 2 and self.made_by(node.input[2], "DequantizeLinear"):
                yield "a bias is quantized"


def violations(model):
    checker = Checker(model)
    return [(node.name, fault) for node in checker.nodes for fault in checker.check(node)]
