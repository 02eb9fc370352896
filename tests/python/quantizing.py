"""Small models with real structure, and a job's result as its user would judge it."""

import json
from collections import Counter
from dataclasses import dataclass

import numpy as np
import onnx
import onnxruntime as ort
from onnx import helper, numpy_helper

from support import make_model, quantd, run_ort, run_quantd, sqnr_db


class Net:
    """Builds a model node by node. An array among a node's inputs becomes a weight."""

    def __init__(self, seed=0):
        self.random = np.random.default_rng(seed)
        self.nodes = []
        self.weights = {}

    def normal(self, *shape, scale=1.0):
        return (scale * self.random.standard_normal(shape)).astype(np.float32)

    def weight(self, array, name=None):
        name = name or f"w{len(self.weights)}"
        self.weights[name] = array
        return name

    def op(self, kind, *inputs, name=None, **attributes):
        name = name or f"{kind.lower()}{len(self.nodes)}"
        names = [each if isinstance(each, str) else self.weight(each) for each in inputs]
        self.nodes.append(helper.make_node(kind, names, [f"{name}_out"], name, **attributes))
        return f"{name}_out"

    def conv(self, x, channels, filters, size=3, name=None, **attributes):
        depth = channels // attributes.get("group", 1)
        weights = self.normal(filters, depth, size, size, scale=(2 / depth / size**2) ** 0.5)
        bias = self.normal(filters, scale=0.1)
        return self.op("Conv", x, weights, bias, name=name, pads=[size // 2] * 4, **attributes)

    def dense(self, x, width, columns, name=None):
        product = self.op("MatMul", x, self.normal(width, columns, scale=width**-0.5), name=name)
        return self.op("Add", product, self.normal(columns, scale=0.1))

    def model(self, data, *outputs, opset=17):
        inputs = {name: (array.dtype, ["batch", *array.shape[1:]]) for name, array in data.items()}
        return make_model(self.nodes, inputs, list(outputs), self.weights, opset)


def residual_network(samples=48, opset=17):
    net = Net()
    x = net.op("Relu", net.conv("x", 3, 32, name="stem"))
    x = net.op("MaxPool", x, kernel_shape=[2, 2], strides=[2, 2])
    y = net.conv(net.op("Relu", net.conv(x, 32, 64, name="widen")), 64, 32, name="narrow")
    x = net.op("Relu", net.op("Add", x, y, name="residual"))
    x = net.op("Flatten", net.op("GlobalAveragePool", net.op("Relu", net.conv(x, 32, 128, name="last"))))
    logits = net.op("Gemm", x, net.normal(10, 128, scale=0.2), net.normal(10), name="head", transB=1)
    data = {"x": net.normal(samples, 3, 12, 12)}
    return net.model(data, logits, opset=opset), data


def transformer(samples=48, masked=-1e4, outliers=1.0):
    """One block. `masked` is what is added to the scores of padding; `outliers` multiplies two of the gains."""
    width, heads, length = 64, 4, 12
    net = Net()
    gains = np.ones(width, np.float32)
    gains[[5, 40]] = outliers
    table = net.op("Gather", net.normal(500, width), "input_ids", name="embed")
    x = net.op("LayerNormalization", table, gains, net.normal(width, scale=0.1))

    def split(name, perm):
        weights = net.normal(width, width, scale=width**-0.5) / gains[:, None]
        rows = net.op("Reshape", net.op("MatMul", x, weights, name=name), np.array([0, 0, heads, -1]))
        return net.op("Transpose", rows, perm=perm)

    scores = net.op("MatMul", split("query", [0, 2, 1, 3]), split("key", [0, 2, 3, 1]), name="scores")
    is_real = net.op("Cast", net.op("Unsqueeze", "attention_mask", np.array([1, 2])), to=onnx.TensorProto.BOOL)
    mask = net.op("Where", is_real, np.float32(0), np.float32(masked))
    shares = net.op("Softmax", net.op("Add", net.op("Div", scores, np.float32(4)), mask))
    mixed = net.op("MatMul", shares, split("value", [0, 2, 1, 3]), name="mix")
    merged = net.op("Reshape", net.op("Transpose", mixed, perm=[0, 2, 1, 3]), np.array([0, 0, width]))
    y = net.op("Add", net.dense(merged, width, width, name="project"), table)
    z = net.dense(net.op("Relu", net.dense(y, width, 256, name="up")), 256, width, name="down")
    out = net.op("LayerNormalization", net.op("Add", y, z), np.ones(width, np.float32))

    lengths = net.random.integers(3, length + 1, (samples, 1))
    data = {
        "input_ids": net.random.integers(0, 500, (samples, length)),
        "attention_mask": (np.arange(length) < lengths).astype(np.int64),
    }
    return net.model(data, out), data


@dataclass
class Result:
    source: onnx.ModelProto
    model: onnx.ModelProto
    report: dict
    folder: object

    @property
    def operators(self):
        return Counter(node.op_type for node in self.model.graph.node)

    @property
    def precisions(self):
        return {layer["name"]: layer["precision"] for layer in self.report["layers"]}

    @property
    def weights(self):
        return {tensor.name: numpy_helper.to_array(tensor) for tensor in self.model.graph.initializer}

    @property
    def ratio(self):
        return self.report["size"]["result_bytes"] / self.report["size"]["source_bytes"]

    @property
    def steady_warnings(self):
        """Those that do not depend on the clock."""
        return [warning for warning in self.report["warnings"] if "slower than its source" not in warning]

    def warns(self, text):
        return any(text in warning for warning in self.report["warnings"])

    def sqnr_db(self, feed):
        """The worst of all outputs, in ONNX Runtime with default settings and in quantd."""
        wanted = run_ort(self.source, feed)
        runs = run_ort(self.model, feed), run_quantd(self.model, feed, self.folder)
        return float(np.min([sqnr_db(want, got) for run in runs for want, got in zip(wanted, run, strict=True)]))

    def operators_in_ort(self):
        options = ort.SessionOptions()
        options.log_severity_level = 3
        options.optimized_model_filepath = str(self.folder / "optimized.onnx")
        ort.InferenceSession(self.model.SerializeToString(), options)
        return Counter(node.op_type for node in onnx.load(options.optimized_model_filepath).graph.node)


def run_job(folder, model, data=None, validation=None, *, status=0, options=(), **config):
    onnx.save(model, folder / "source.onnx")
    arguments = ["quantize", folder / "source.onnx", "--config", json.dumps(config), *options]
    for role, arrays in (("calibration", data), ("validation", validation)):
        if arrays is not None:
            np.savez(folder / f"{role}.npz", **arrays)
            arguments += [f"--{role}", folder / f"{role}.npz"]
    return quantd(*arguments, "-o", folder / "result.onnx", "--report", folder / "report.json", status=status)


def quantize(folder, model, data=None, validation=None, **config):
    """Runs a job, and checks what must hold of every result."""
    run_job(folder, model, data, validation, **config)
    result = onnx.load(folder / "result.onnx")
    onnx.checker.check_model(result, full_check=True)
    assert result.graph.output == model.graph.output
    return Result(model, result, json.loads((folder / "report.json").read_text()), folder)
