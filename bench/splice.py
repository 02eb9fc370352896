"""Puts float layers back into an int8 result, which is far quicker than a job that keeps them.

It gives what that job would, so long as no 8-bit codes are carried to or from those layers, as they are between
convolutions.
"""

from collections.abc import Iterable

import onnx

PREFIX = "reverted/"


def activations(graph: onnx.GraphProto) -> set[str]:
    found = {value.name for value in graph.input}
    for node in graph.node:
        if not found.isdisjoint(node.input):
            found.update(node.output)
    return found


def prune(nodes: list[onnx.NodeProto], graph: onnx.GraphProto) -> tuple[list[onnx.NodeProto], set[str]]:
    """The nodes that the graph's outputs need, and the values that those read."""
    needed, alive = {value.name for value in graph.output}, []
    for node in reversed(nodes):
        if not needed.isdisjoint(node.output):
            needed.update(node.input)
            alive.append(node)
    return alive[::-1], needed


def with_bias(layer: onnx.NodeProto, graph: onnx.GraphProto) -> list[onnx.NodeProto]:
    """A MatMul's bias lies in the Add after it, and may have been corrected for the rounding."""
    readers = [node for node in graph.node if layer.output[0] in node.input]
    constants = {tensor.name for tensor in graph.initializer}
    has_bias = len(readers) == 1 and readers[0].op_type == "Add" and not constants.isdisjoint(readers[0].input)
    return [layer, *readers] if layer.op_type == "MatMul" and has_bias else [layer]


def revert(quantized: onnx.ModelProto, kept: onnx.ModelProto, layers: Iterable[str]) -> onnx.ModelProto:
    """`kept` comes from the plan of `quantized` with every layer kept, so the two have the same activations."""
    variable = activations(kept.graph)

    def renamed(names: Iterable[str]) -> list[str]:
        return [PREFIX + name if name and name not in variable else name for name in names]

    def borrowed(node: onnx.NodeProto) -> onnx.NodeProto:
        copy = onnx.helper.make_node(node.op_type, renamed(node.input), renamed(node.output), domain=node.domain)
        copy.attribute.extend(node.attribute)
        return copy

    by_name = {node.name or node.output[0]: node for node in kept.graph.node}
    floats = {node.output[0]: node for layer in layers for node in with_bias(by_name[layer], kept.graph)}
    nodes = [borrowed(node) for node in kept.graph.node if variable.isdisjoint(node.output)]
    for node in quantized.graph.node:
        nodes.append(borrowed(floats.pop(node.output[0])) if node.output[0] in floats else node)
    if floats:
        raise ValueError(f"the int8 result has no value called {', '.join(floats)}")
    nodes, needed = prune(nodes, quantized.graph)

    result = onnx.ModelProto(ir_version=quantized.ir_version, opset_import=quantized.opset_import)
    result.graph.CopyFrom(onnx.helper.make_graph(nodes, "reverted", quantized.graph.input, quantized.graph.output))
    result.graph.initializer.extend(tensor for tensor in quantized.graph.initializer if tensor.name in needed)
    for tensor in kept.graph.initializer:
        if PREFIX + tensor.name in needed:
            result.graph.initializer.append(tensor)
            result.graph.initializer[-1].name = PREFIX + tensor.name
    return result
