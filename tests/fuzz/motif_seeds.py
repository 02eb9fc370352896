"""Groups of nodes that the compiler fuses, or runs on special kernels. Each function takes a net and adds one."""

import numpy as np

from support import make_model
from test_coded_attention import Coded
from test_fusions import gelu, layer_norm, rms_norm, tanh_gelu
from test_transformer_fusions import ints


def norms(net):
    return rms_norm(net, layer_norm(net, net.free(2, 6, axes=[0]))[0], divides=True)


def gelus(net):
    return tanh_gelu(net, gelu(net, net("MatMul", net.free(2, 4, axes=[0]), net.normal(4, 3))))


def coded_attention(net):
    x = net.qdq(net.free(2, 2, 8, axes=[0, 1]))
    heads = (net.cut(net.project(x, 8, 8), 4) for _ in range(3))
    return net.qdq(net.abreast(*heads, lambda scores: net("Add", scores, net.free(2, 1, 1, 2, axes=[0, 3]))))


def rotated_attention(net):
    q, k, v = net.free(2, 2, 2, 4), net.free(2, 1, 2, 4), net.free(2, 1, 2, 4)
    angles = [net.free(2, 1, 2, 4) for _ in range(2)]
    net.codings = [None] * 4
    keys = net.repeat(net.rotate(k, *angles), 2)
    return net.attend(net.rotate(q, *angles, ints(2)), keys, net.repeat(v, 2), after=net.guard)


def coded_layer(op, x_shape, weight_shape, **attributes):
    def motif(net):
        y = net(op, net.qdq(net.input(*x_shape)), net.coded_weights(*weight_shape), **attributes)
        return net.qdq(net("Relu", y))

    return motif


def float_block(net):
    x = net("Pad", net.free(2, 2, 4, 4, axes=[0]), ints(0, 0, 1, 1, 0, 0, 1, 1))
    y = net("Conv", x, net.normal(2, 2, 3, 3))
    y = net("HardSigmoid", net("BatchNormalization", y, *[np.ones(2, np.float32)] * 4))
    z = net("Sigmoid", net("Conv", net("GlobalAveragePool", y), net.normal(2, 2, 1, 1)))
    return net("LeakyRelu", net("Add", net("Conv", net("Mul", y, z), net.normal(2, 1, 1, 1), group=2), y))


def coded_block(net):
    x = net.qdq(net.free(2, 2, 4, 4, axes=[0]))
    x = net.qdq(net("Add", net("Mul", x, net.normal(2, 1, 1)), net.normal(2, 1, 1)))
    y = net.qdq(net("Conv", x, net.coded_weights(2, 2, 1, 1, axis=0)))
    joined = net.qdq(net("Concat", net.qdq(net("Add", x, y)), net.qdq(net("Sigmoid", y)), axis=1))
    return net.qdq(
        net("AveragePool", net.qdq(net("Resize", joined, "", np.float32([1, 1, 2, 2]))), kernel_shape=[2, 2])
    )


def grouped_product(net):
    scales = np.abs(net.normal(2, 20))
    weights = net("DequantizeLinear", net.rng.integers(-8, 8, (64, 20), np.int8), scales, axis=0, block_size=32)
    return net("MatMul", net.free(2, 64, axes=[0]), weights)


def counting(net):
    x = net.free(2, 3, axes=[0])
    places = net("Range", np.array(0), net("Squeeze", net.size(x, 0)), np.array(1))
    tiled = net("Tile", net("Gather", net("Dropout", x), places), net.shape(1, 2))
    return net("Mul", tiled, net("ConstantOfShape", net("Shape", tiled)))


def lone(op, *inputs, **attributes):
    """An input is the shape of one that is fed, or a weight."""
    return lambda net: net(op, *(net.input(*x) if isinstance(x, tuple) else x for x in inputs), **attributes)


def sequence_item(net):
    return net("SequenceAt", net("SplitToSequence", net.input(3, 2), ints(1, 2)), np.array(1))


MOTIFS = [
    *[norms, gelus, coded_attention, rotated_attention, float_block, coded_block, grouped_product, counting],
    sequence_item,
    coded_layer("Conv", (1, 50, 17, 22), (16, 50, 3, 3), pads=[1] * 4),  # Wide enough for Winograd's method.
    coded_layer("Conv", (1, 20, 6, 6), (20, 1, 3, 3), group=20),
    coded_layer("Conv", (1, 8, 5, 5), (8, 4, 3, 3), group=2, strides=[2, 2]),
    coded_layer("ConvTranspose", (1, 4, 3, 3), (4, 5, 2, 2), strides=[2, 2]),
    coded_layer("ConvTranspose", (1, 4, 3, 3), (4, 5, 3, 3), strides=[2, 2]),
    coded_layer("MatMul", (40, 64), (64, 32)),
    lone("MaxRoiPool", (1, 2, 5, 5), np.float32([[0, 0, 1, 3, 4]]), pooled_shape=[2, 2]),
    lone("Multinomial", (2, 3), sample_size=2),
    lone("RandomNormal", shape=[2, 3]),
    lone("RandomNormalLike", (2, 3)),
    lone("RandomUniform", shape=[2, 3]),
]
RETIRED = [
    lone("Affine", (2, 3), alpha=2.0, beta=1.0),
    lone("Crop", (1, 2, 5, 5), border=[1, 1, 1, 1], scale=[2, 2]),
    lone("DynamicSlice", (2, 3), ints(0), ints(1), ints(1)),
    lone("ImageScaler", (1, 2, 3, 3), scale=2.0, bias=[1.0, 2.0]),
    lone("ParametricSoftplus", (2, 3), alpha=2.0, beta=1.0),
    lone("Scale", (2, 3), scale=2.0),
    lone("ScaledTanh", (2, 3), alpha=2.0, beta=1.0),
]


def motifs():
    for opset, group in (21, MOTIFS), (9, RETIRED):
        for motif in group:
            net = Coded(folder=None)
            output = motif(net)
            yield make_model(net.nodes, net.ports, {output: (np.float32, None)}, net.weights, opset)
