"""Models whose harmful layers are known, and the budget's figures as NumPy and ONNX Runtime give them."""

import json
from collections import Counter

import numpy as np
import onnx

from quantizing import Net, Result, run_job
from support import run_ort, sqnr_db

WIDTH = 64
ROWS = 16
ONE_THREAD = ("--threads", 1)


class Planter(Net):
    def layer(self, x, name, harm=0, columns=WIDTH):
        """A product whose rounding errors come out about `harm` times the usual size.

        Its two halves share a large part, which then cancels. So its own output looks as good as any other's, and no
        choice of ranges or rounding helps."""
        weights = np.linalg.qr(self.normal(columns, WIDTH))[0].T * (columns / WIDTH) ** 0.5
        if not harm:
            return self.op("MatMul", x, weights, name=name)
        shared = self.normal(WIDTH, columns, scale=harm / (2 * WIDTH) ** 0.5)
        both = self.op("MatMul", x, np.hstack([shared + weights, shared]), name=name)
        left, right = (self.op("Slice", both, *np.array([[at], [at + columns], [-1]])) for at in (0, columns))
        return self.op("Sub", left, right)

    def chain(self, x, harms, prefix="layer"):
        for index, harm in enumerate(harms):
            x = self.op("LeakyRelu", self.layer(x, f"{prefix}{index}", harm), alpha=0.8)
        return x

    def rows(self, samples=48):
        return {"x": self.normal(samples, ROWS, WIDTH)}


def planted(harms, seed=0, samples=48):
    """A chain of layers, calibration data, and fresh data like it."""
    net = Planter(seed)
    output = net.chain("x", harms)
    data = net.rows(samples)
    return net.model(data, output), data, net.rows(128)


def classifier(harms=(0, 30, 0), samples=64):
    """Each row is given one of 16 classes. The labels are the model's own answers, but for a tenth of them."""
    net = Planter()
    logits = net.op("MatMul", net.chain("x", harms), net.normal(WIDTH, 16, scale=0.4), name="head")
    model = net.model(net.rows(1), logits)

    def labelled(data):
        (scores,) = run_ort(model, data)
        guesses = net.random.integers(0, 16, scores.shape[:-1])
        return data | {"labels": np.where(net.random.random(guesses.shape) < 0.1, guesses, scores.argmax(-1))}

    return model, labelled(net.rows(samples)), labelled(net.rows(samples))


def language_model(harms=(0, 30, 0), samples=64, vocabulary=96):
    """Predicts each token from the one before, and its texts are drawn from it. They are padded on either side."""
    net = Planter()
    states = net.chain(net.op("Gather", net.normal(vocabulary, WIDTH), "input_ids", name="embed"), harms)
    logits = net.op("MatMul", states, net.normal(WIDTH, vocabulary, scale=0.4), name="head")
    every_token = {"input_ids": np.arange(vocabulary)[:, None], "attention_mask": np.ones((vocabulary, 1), np.int64)}
    model = net.model(every_token, logits)
    for port in (*model.graph.input, *model.graph.output):
        port.type.tensor_type.shape.dim[1].dim_param = "length"
    del model.graph.value_info[:]
    followers = run_ort(model, every_token)[0][:, 0]

    def texts(length=32):
        tokens = [net.random.integers(0, vocabulary, samples)]
        while len(tokens) < length:
            tokens.append((followers[tokens[-1]] + net.random.gumbel(size=(samples, vocabulary))).argmax(-1))
        mask = np.arange(length) < net.random.integers(8, length + 1, (samples, 1))
        mask[::2] = mask[::2, ::-1]
        return {"input_ids": np.stack(tokens, 1) * mask, "attention_mask": mask.astype(np.int64)}

    return model, texts(), texts()


def log_softmax(logits):
    shifted = logits.astype(np.float64) - logits.max(-1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(-1, keepdims=True))


def measure(result, data, output=0, optimize=True):
    """Every figure that the data allows, under the name of its limit.

    Unless `optimize` is off, ONNX Runtime also rounds the activations of a w8 product."""
    feed = {port.name: data[port.name] for port in result.source.graph.input}
    want, got = (run_ort(model, feed, optimize)[output].astype(float) for model in (result.source, result.model))
    real = data.get("attention_mask", np.ones(want.shape[:-1])).astype(bool)
    a, b = ((each * real[..., None]).reshape(len(each), -1) for each in (want, got))
    log_p, log_q = log_softmax(want), log_softmax(got)
    figures = {
        "min_sqnr_db": sqnr_db(a, b),
        "min_cosine": np.mean((a * b).sum(1) / np.linalg.norm(a, axis=1) / np.linalg.norm(b, axis=1)),
        "min_top1_agreement": np.mean((want.argmax(-1) == got.argmax(-1))[real]),
        "max_kl": np.mean((np.exp(log_p) * (log_p - log_q)).sum(-1)[real]),
    }
    if "labels" in data:
        right = [(each.argmax(-1) == data["labels"])[data["labels"] >= 0].mean() for each in (want, got)]
        figures["max_accuracy_drop"] = right[0] - right[1]
    if "input_ids" in data:
        gains = np.take_along_axis((log_p - log_q)[:, :-1], data["input_ids"][:, 1:, None], -1)[..., 0]
        figures["max_perplexity_ratio"] = np.exp(gains[real[:, :-1] & real[:, 1:]].mean())
    return figures


def is_within(name, figure, limit):
    return figure >= limit if name.startswith("min_") else figure <= limit


def job(folder, model, data, validation=None, *, met=True, options=ONE_THREAD, **config):
    """Runs a job that meets its budget, or one that does not, and gives its result and what it printed."""
    done = run_job(folder, model, data, validation, status=0 if met else 3, options=options, **config)
    result = Result(model, onnx.load(folder / "result.onnx"), json.loads((folder / "report.json").read_text()), folder)
    onnx.checker.check_model(result.model, full_check=True)
    assert (result.report["budget"] or {"met": True})["met"] is met
    result.printed = done
    return result


def kept(result):
    return {name for name, precision in result.precisions.items() if precision == "keep"}


def counts(result):
    return dict(Counter(result.precisions.values()))


def trials(result):
    return result.report["search"]["trials"]
