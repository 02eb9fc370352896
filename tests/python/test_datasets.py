"""Datasets as NumPy writes them, through `run` (a file as one feed) and `quantize` (a file as samples)."""

import io
import json
import subprocess
import sys
import zipfile

import numpy as np
import onnx
import pytest
from onnx import helper

from array_files import npy
from support import QUANTD, TYPES, make_model, ports_of, quantd, run_quantd

RANDOM = np.random.default_rng(0)
INT8 = '{"precision": "int8"}'


def identity(inputs):
    nodes = [helper.make_node("Identity", [name], [f"{name}/same"]) for name in inputs]
    return make_model(nodes, inputs, {f"{name}/same": kind for name, kind in inputs.items()})


def archive(members, compression=zipfile.ZIP_STORED):
    with zipfile.ZipFile(stream := io.BytesIO(), "w", compression) as file:
        file.comment = b"after the directory"
        for name, content in members.items():
            file.writestr(name, content)
    return stream.getvalue()


def run_on(content, port, folder, status=0):
    """What an identity model with this (dtype, shape) makes of a file's bytes; or the error."""
    onnx.save(identity({"x": port}), folder / "model.onnx")
    (folder / "in.npz").write_bytes(content)
    done = quantd("run", folder / "model.onnx", "--inputs", folder / "in.npz", "-o", folder / "out.npz", status=status)
    return done.stderr if status else np.load(folder / "out.npz")["x/same"]


def test_every_type_and_rank_goes_in_and_out(tmp_path):
    shapes = [(), (1,), (0, 3), (2, 3), (1, 2) * 4]
    feed = {f"{dtype}·{shape}": RANDOM.integers(0, 99, shape).astype(dtype) for dtype in TYPES for shape in shapes}
    for got, given in zip(run_quantd(identity(ports_of(feed)), feed, tmp_path), feed.values(), strict=True):
        np.testing.assert_array_equal(got, given, strict=True)


@pytest.mark.parametrize("compression", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
@pytest.mark.parametrize(("version", "dtype"), [((1, 0), "<f4"), ((2, 0), ">f4"), ((3, 0), ">f8")])
def test_versions_byte_orders_and_compression(version, dtype, compression, tmp_path):
    x = RANDOM.normal(size=(3, 20000)).astype(dtype)
    got = run_on(archive({"x.npy": npy(x, version)}, compression), ("float32", x.shape), tmp_path)
    np.testing.assert_array_equal(got, x.astype(np.float32), strict=True)


def damaged(compression):
    content = bytearray(archive({"x.npy": npy(RANDOM.normal(size=(9000, 2)))}, compression))
    content[len(content) // 2] ^= 1
    return bytes(content)


PAIR = np.ones((1, 2), np.int64)
REFUSALS = {
    "empty": b"",
    "not an .npz": bytes(40),
    "truncated": archive({"x.npy": npy(PAIR)})[:-30],
    "'notes.bin': the file is not": archive({"notes.bin": bytes(9)}),
    "it has 2 feeds": archive({f"{i}.npz": archive({"x.npy": npy(PAIR)}) for i in range(2)}),
    "only deflate": archive({"x.npy": npy(PAIR)}, zipfile.ZIP_BZIP2),
    "takes 16 bytes, but it has 15": archive({"x.npy": npy(PAIR)[:-1]}),
    "numpy.stack": archive({"x.npy": npy(np.array([[1], [1, 2]], object))}),
    "holds strings": archive({"x.npy": npy(np.array(["a"]))}),
    "structured": archive({"x.npy": npy(np.zeros(1, "i4,f4"))}),
    "value 0.5 does not fit int64": archive({"x.npy": npy(PAIR / 2)}),
    "shape [1, 3], but the model's input is int64 [n, 2]": archive({"x.npy": npy(np.ones((1, 3)))}),
    "shape [], but": archive({"x.npy": npy(np.array(1))}),
    "input 'x' (int64 [n, 2]); the file has 'labels' (int64 [1, 2])": archive({"labels.npy": npy(PAIR)}),
}


@pytest.mark.parametrize("cause", REFUSALS)
def test_a_bad_file_is_named(cause, tmp_path):
    assert cause in run_on(REFUSALS[cause], ("int64", ["n", 2]), tmp_path, status=1)


@pytest.mark.parametrize("compression", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
def test_a_flipped_bit_is_noticed(compression, tmp_path):
    assert "corrupt" in run_on(damaged(compression), ("float64", ["n", 2]), tmp_path, status=1)


def scaled_product(folder, batch="n", width=16):
    """The arguments that quantize (x + shift) @ w * gain, where shift has samples and gain is a scalar."""
    nodes = [
        helper.make_node("Cast", ["shift"], ["offset"], to=onnx.TensorProto.FLOAT),
        helper.make_node("Add", ["x", "offset"], ["sum"]),
        helper.make_node("MatMul", ["sum", "w"], ["product"]),
        helper.make_node("Mul", ["product", "gain"], ["y"]),
    ]
    inputs = {"x": ("float32", [batch, width]), "shift": ("int64", [batch, 1]), "gain": ("float32", [])}
    weights = {"w": np.random.default_rng(1).normal(size=(width, 16)).astype(np.float32)}
    onnx.save(make_model(nodes, inputs, {"y": ("float32", [batch, 16])}, weights), folder / "model.onnx")
    files = ["--calibration", folder / "data.npz", "-o", folder / "out.onnx", "--report", folder / "report.json"]
    return ["quantize", folder / "model.onnx", *files, "--threads", "1"]


def samples(count, width=16):
    x = np.random.default_rng(2).normal(size=(count, width)).astype(np.float32)
    return {"x": x, "shift": np.zeros((count, 1), np.int64), "gain": np.array(2, np.float32)}


def test_the_form_of_a_dataset_does_not_change_the_result(tmp_path):
    arguments = scaled_product(tmp_path)
    data = samples(40)
    np.savez(tmp_path / "data.npz", **data)
    quantd(*arguments, "--config", INT8)
    plain = (tmp_path / "out.onnx").read_bytes(), json.loads((tmp_path / "report.json").read_text())["fidelity"]

    other = {name: array.astype(np.float64) for name, array in data.items()} | {"gain": np.full(40, 2)}
    np.savez_compressed(tmp_path / "data.npz", labels=np.arange(40), unused=np.zeros(3), **other)
    quantd(*arguments, "--config", INT8)
    assert (tmp_path / "out.onnx").read_bytes() == plain[0]
    assert json.loads((tmp_path / "report.json").read_text())["fidelity"] == plain[1]


@pytest.mark.parametrize(
    ("data", "batch", "config", "cause"),
    [
        ({"x": samples(8)["x"], "gain": 1.0}, "n", {}, "no array for the model's input 'shift'"),
        (samples(8) | {"shift": np.zeros((7, 1))}, "n", {}, "'shift' has 7 samples (shape [7, 1]), but 'x' has 8"),
        (samples(8) | {"labels": np.zeros(9)}, "n", {}, "'labels' has 9 samples"),
        (samples(8) | {"shift": np.full((8, 1), 0.5)}, "n", {}, "0.5 does not fit int64"),
        (samples(8, width=15), "n", {}, "shape [8, 15], but the model's input is float32 [n, 16]"),
        (samples(0), "n", {}, "no samples"),
        (samples(3), 4, {}, "takes 4 samples at once, but there are 3"),
        (samples(8), 4, {"batch_size": 2}, "fixes the batch at 4"),
    ],
)
def test_a_dataset_that_does_not_fit_is_named(data, batch, config, cause, tmp_path):
    np.savez(tmp_path / "data.npz", **data)
    arguments = [*scaled_product(tmp_path, batch), "--config", json.dumps({"precision": "int8"} | config)]
    assert cause in quantd(*arguments, status=1).stderr
    assert not (tmp_path / "out.onnx").exists()


# A child's peak starts at its parent's, so a small parent has to stand between.
PEAK_KIB = """
import os, resource, subprocess, sys
os.environ["ASAN_OPTIONS"] = "quarantine_size_mb=0"
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def test_memory_does_not_grow_with_the_samples(tmp_path):
    width = 16384
    command = [sys.executable, "-c", PEAK_KIB, QUANTD, *scaled_product(tmp_path, width=width), "--config", INT8]
    peaks = []
    for count in (16, 1024):  # 1 MiB, then 64.
        np.savez(tmp_path / "data.npz", **samples(count, width))
        peaks.append(int(subprocess.check_output(command)))
    assert peaks[1] - peaks[0] < 8 * 1024
