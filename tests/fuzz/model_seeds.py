"""Small models that between them have every operator, and most of what the reader and the compiler do."""

import tempfile
from pathlib import Path

import numpy as np
import onnx
from motif_seeds import motifs
from onnx import helper, numpy_helper

import test_attention as attention
import test_language_operators as language
import test_onnx_functions as functions
import test_recurrent as recurrent
from archives import FORMS, pack
from decoders import Decoder
from oracle_cases import MICROSOFT, Node, build, floats
from quantizing import Net, run_job
from random_graphs import random_case
from test_external_data import refer
from test_grouped_weights import INT4, codes, scales
from test_normalizations import quantized as quantized_embedding
from test_onnx_nodes import as_array, generate_cases
from test_qlinear_operators import coding, operand, small_weights

MOST_BYTES = 16_000
MOST_FROZEN_BYTES = 1024
MOST_OF_AN_OPERATOR = 8


def frozen(model, arrays):
    """A copy in which those inputs are weights, if they are small."""
    result = onnx.ModelProto()
    result.CopyFrom(model)
    small = {name: array for name, array in arrays.items() if array.nbytes <= MOST_FROZEN_BYTES}
    result.graph.initializer.extend(numpy_helper.from_array(array, name) for name, array in small.items())
    result.graph.ClearField("input")
    result.graph.input.extend(port for port in model.graph.input if port.name not in small)
    return result


def onnx_node_tests():
    """A spread of each operator's cases. By turns, the first input is fed or is a weight like the others."""
    by_operator = {}
    for case in generate_cases():
        is_of_tensors = all(port.type.HasField("tensor_type") for port in case.model.graph.input)
        if is_of_tensors and case.data_sets and all(each.op_type for each in case.model.graph.node):
            by_operator.setdefault(case.model.graph.node[-1].op_type, []).append(case)
    for cases in by_operator.values():
        lone = [case for case in cases if len(case.model.graph.node) == 1]
        spelled_out = [case for case in cases if len(case.model.graph.node) > 1]
        picked = lone[:: -(-len(lone) // MOST_OF_AN_OPERATOR) or 1] + spelled_out[:2]
        for turn, case in enumerate(picked):
            names = [port.name for port in case.model.graph.input]
            arrays = list(zip(names, map(as_array, case.data_sets[0][0]), strict=False))
            yield frozen(case.model, dict(arrays[turn % 3 != 1 :]))


def microsoft(op, inputs, outputs=1, **attributes):
    return Node(
        op, [each if each is None else np.asarray(each) for each in inputs], [True] * outputs, attributes, MICROSOFT
    )


def microsoft_integer_nodes(rng):
    def coded(*shape):
        return operand(rng, np.uint8, *shape)

    result, weights = coding(rng, np.uint8, 0.04), small_weights(rng, 6, 4)
    scale, zero_point, bias = np.float32(0.02), np.int8(0), floats(rng, 4)
    yield from (microsoft(op, coded(2, 3) + coded(3) + result) for op in ["QLinearAdd", "QLinearMul"])
    for op in ["QLinearSigmoid", "QLinearLeakyRelu", "QLinearGlobalAveragePool"]:
        yield microsoft(op, coded(1, 2, 3, 3) + result)
    yield microsoft("QLinearAveragePool", coded(1, 2, 5, 5) + result, kernel_shape=[2, 2])
    yield microsoft("QLinearConcat", result + coded(2, 3) + coded(2, 1), axis=1)
    yield microsoft("QLinearWhere", [[True, False, True], *coded(2, 3), *coded(3), *result])
    yield microsoft("QLinearSoftmax", coded(2, 3) + result, axis=1, opset=13)
    yield microsoft("QLinearReduceMean", coded(2, 3) + result, axes=[1], keepdims=1)
    yield microsoft("QGemm", [*coded(3, 6), weights, scale, zero_point, np.ones(4, np.int32), *result])
    yield microsoft("MatMulIntegerToFloat", [coded(3, 6)[0], weights, scale, scale, np.uint8(1), zero_point, bias])
    yield microsoft("DynamicQuantizeMatMul", [floats(rng, 3, 6), weights, scale, zero_point, bias])
    yield microsoft("QuantizeLinear", [bias, *result])
    yield microsoft("DequantizeLinear", coded(2, 3))
    packed = [floats(rng, 3, 64), codes(rng, np.uint8, 5, 2, 16), scales(rng, 5, 2)]
    for extras in (
        [],
        [codes(rng, np.uint8, 5, 1)],
        [floats(rng, 5, 2), np.arange(64, dtype=np.int32) % 2, floats(rng, 5)],
    ):
        yield microsoft("MatMulNBits", packed + extras, K=64, N=5, bits=4, block_size=32, accuracy_level=4)
    for table in codes(rng, INT4, 6, 32), codes(rng, np.uint8, 6, 16):
        yield microsoft("GatherBlockQuantized", [table, [1, 0], scales(rng, 6, 2)], block_size=16)


def microsoft_float_nodes(rng):
    x, gain, ids, table = floats(rng, 2, 3, 4), floats(rng, 4), np.ones((2, 3), np.int32), floats(rng, 5, 4)
    embedding = [ids, ids, table, table, table, gain, gain, ids, ids]
    yield from (microsoft(op, [x]) for op in ["Gelu", "QuickGelu"])
    yield from (microsoft(op, [x, gain]) for op in ["BiasGelu", "FastGelu"])
    yield microsoft("SkipLayerNormalization", [x, x, gain, gain, gain], 4)
    yield microsoft("SkipSimplifiedLayerNormalization", [x, x, gain, gain])
    yield microsoft("EmbedLayerNormalization", embedding, 3)
    yield microsoft("QEmbedLayerNormalization", quantized_embedding(embedding), 2)
    yield microsoft("FusedConv", [x, floats(rng, 4, 3, 2), gain], activation="Clip", activation_params=[0.0, 6.0])
    yield microsoft("FusedGemm", [table, table, floats(rng, 5)], activation="Relu", transB=1)
    yield microsoft("FusedMatMul", [x, x], transA=1)
    yield Node("SimplifiedLayerNormalization", [x, gain])


def sequence_nodes(rng):
    for step in ["first prompt", "later prompt", "decoding"]:
        fused = attention.random_self_attention(rng)
        yield from [fused, attention.quantized(rng, fused), attention.random_multi_head_attention(rng)]
        yield from [language.random_group_query(rng, step), language.random_rotary(rng)]
        yield recurrent.quantized(rng, recurrent.random_layer(rng, "LSTM", 3))


def lone_nodes():
    rng = np.random.default_rng(0)
    for each in [*microsoft_integer_nodes(rng), *microsoft_float_nodes(rng), *sequence_nodes(rng)]:
        model, feed = build([each])
        yield frozen(model, {name: array for name, array in feed.items() if name != "n0_in0"})
        yield frozen(model, feed)


def job_files():
    net = Net()
    x = net.op("Relu", net.conv("x", 2, 8, name="stem"))
    x = net.op("Add", x, net.conv(x, 8, 8, group=8))
    x = net.op("Flatten", net.op("MaxPool", x, kernel_shape=[2, 2], strides=[2, 2]))
    scores = net.op("MatMul", x, net.normal(32, 8), name="head")
    data = {"x": net.normal(4, 2, 4, 4)}
    return net.model(data, scores), data | {"labels": np.arange(4)}


def results():
    """What quantd makes of a small network and of a decoder, in each kind of precision."""
    decoder = Decoder(np.float32, layers=1, vocabulary=4, heads=2, cache_heads=1, head_size=4, hidden=4)
    traced = decoder.traced()
    yield from [traced, decoder.fused()]
    configs = [{"precision": name} for name in ["int8", "int8-dynamic", "w8a16", "w4", "fp16", "fp8", "mx6", "nvfp4"]]
    configs += [{"precision": "int8", "format": "qoperator"}, {"precision": "msfp12", "format": "bfp-ops"}]
    with tempfile.TemporaryDirectory() as name:
        for config in configs:
            for model, data in job_files(), (traced, decoder.data(traced, 4, 3)):
                rules = [{"match": "*", "precision": config["precision"]}]
                run_job(Path(name), model, data, layers=rules, **config)
                result = onnx.load(Path(name) / "result.onnx")
                shorten_names(result.graph)
                yield result


def unusual_files():
    leak = functions.function("Leak", ["a"], ["b"], [functions.LEAK], slope=0.3)
    yield functions.model_of([functions.call(leak.name, ["x"], ["y"], slope=0.5)], leak)
    yield functions.model_of([functions.call("F0", ["x"], ["y"])], *functions.chain(3, 2))
    yield functions.sparse_model(functions.sparse([1, 5]))
    yield functions.sparse_model(functions.sparse([[0, 1], [1, 2]]), in_node=True)
    for dtype in [onnx.TensorProto.FLOAT16, onnx.TensorProto.DOUBLE, onnx.TensorProto.UINT64, onnx.TensorProto.INT4]:
        listed = helper.make_node("Constant", [], ["w"], value=helper.make_tensor("", dtype, [3], [1, 2, 3]))
        yield functions.model_of([listed, helper.make_node("CastLike", ["w", "x"], ["y"])])


def archives():
    model = functions.model_of([helper.make_node("Add", ["x", "w"], ["y"])], weights={"w": np.ones(3, np.float32)})
    refer(model.graph.initializer[0], location="data/w", offset=1, length=12)
    return [pack(form, {"m/model.onnx": model.SerializeToString(), "m/data/w": bytes(13)}) for form in FORMS]


def shorten_names(graph):
    """They are most of a quantized decoder's bytes. Only for a graph with no bodies."""
    short = {"": ""}
    for each in graph.node:
        each.ClearField("name")
        for names in each.input, each.output:
            names[:] = [short.setdefault(name, f"{len(short):x}") for name in names]
    for each in [*graph.input, *graph.output, *graph.initializer]:
        each.name = short.get(each.name, each.name)


def models():
    random = [random_case(seed, seed % 2 == 0).model for seed in range(150)]
    for model in [*onnx_node_tests(), *lone_nodes(), *random, *motifs(), *results(), *unusual_files()]:
        model.graph.name = "D"  # For model.c, this means fusions and the tier avx2.
        model.graph.ClearField("value_info")
        if model.ByteSize() <= MOST_BYTES:
            yield model.SerializeToString()
    yield from archives()
