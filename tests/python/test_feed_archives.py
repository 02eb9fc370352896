"""Datasets as a tar or zip of .npz files, each one whole feed."""

import json

import numpy as np
import onnx
import pytest
from onnx import helper

from archives import FORMS, pack
from service import Service, assert_problem, form, lookup_model, npz
from support import make_model, quantd


def sentences(lengths=(3, 17, 64, 5, 9, 2, 30, 11)):
    random = np.random.default_rng(0)
    return {f"set/{i}.npz": npz(ids=random.integers(0, 100, (2, length))) for i, length in enumerate(lengths)}


def quantize(folder, model, packed, status=0):
    onnx.save(model, folder / "m.onnx")
    (folder / "feeds").write_bytes(packed)
    arguments = ["--calibration", folder / "feeds", "--config", '{"precision": "int8"}', "--report", folder / "r.json"]
    done = quantd("quantize", folder / "m.onnx", "-o", folder / "out.onnx", *arguments, status=status)
    return done.stderr if status else json.loads((folder / "r.json").read_text())


def test_every_form_gives_the_same_result(tmp_path):
    litter = {"set/": b"", "__MACOSX/set/._0.npz": b"x", "set/._1.npz": b"x", ".DS_Store": b"x"}
    results = set()
    for kind in FORMS:
        fidelity = quantize(tmp_path, lookup_model(width=64), pack(kind, litter | sentences()))["fidelity"]
        assert fidelity["samples"] == 2
        assert fidelity["outputs"]["y"]["sqnr_db"] > 25
        results.add((tmp_path / "out.onnx").read_bytes())
    assert len(results) == 1


def test_feeds_are_in_natural_order(tmp_path):
    # The last is held out, and its batch tells which that was.
    feeds = {f"{number}.npz": npz(ids=np.ones((number, 4), np.int64)) for number in (9, 10, 2)}
    assert quantize(tmp_path, lookup_model(), pack("pax", feeds))["fidelity"]["samples"] == 10


def test_an_input_whose_first_axis_is_no_batch(tmp_path, rng):
    nodes = [helper.make_node("MatMul", ["x", "w"], ["h"]), helper.make_node("Add", ["h", "state"], ["y"])]
    inputs = {"x": ("float32", [1, 64]), "state": ("float32", [2, 1, 64])}
    model = make_model(nodes, inputs, ["y"], {"w": rng.standard_normal((64, 64), np.float32)})
    arrays = [{name: rng.standard_normal(shape) for name, (_, shape) in inputs.items()} for _ in range(16)]
    feeds = {f"{i}.npz": npz(**feed) for i, feed in enumerate(arrays)}
    fidelity = quantize(tmp_path, model, pack("zip", feeds))["fidelity"]
    assert fidelity["samples"] == 2
    assert fidelity["outputs"]["y"]["sqnr_db"] > 15
    assert "tar or zip of .npz files" in quantize(
        tmp_path, model, npz(x=np.ones((4, 64)), state=np.ones((4, 1, 64))), 1
    )


BAD_FEEDS = {
    "there is no array for the model's input 'ids'": npz(one=np.ones(3), other=np.ones(3)),
    "array 'ids' has shape [1, 1, 3]": npz(ids=np.ones((1, 1, 3), np.int64)),
    "array 'ids': ": npz(ids=np.full((1, 3), 0.5)),
    "the file is not an .npz": bytes(40),
    "the file is truncated": npz(ids=np.ones((1, 3), np.int64))[:100],
    "node 'embed'": npz(ids=np.full((1, 3), 1000)),
}


@pytest.mark.parametrize("cause", BAD_FEEDS)
def test_a_bad_feed_is_named(tmp_path, cause):
    message = quantize(tmp_path, lookup_model(), pack("pax", sentences() | {"set/3.npz": BAD_FEEDS[cause]}), status=1)
    assert "feed 'set/3.npz'" in message
    assert cause in message


def test_an_archive_of_other_things(tmp_path):
    assert "'x.npy'" in quantize(tmp_path, lookup_model(), pack("zip", sentences() | {"x.npy": b""}), 1)
    assert "no data files" in quantize(tmp_path, lookup_model(), pack("pax", {"set/": b""}), 1)


def test_through_the_service(tmp_path):
    with Service(tmp_path) as service:
        dataset_id = service.post("/datasets", 201, data=pack("tar.gz", sentences())).json()["id"]
        order = {"model": service.upload(lookup_model()), "calibration": dataset_id, "config": {"precision": "int8"}}
        service.finish(service.post("/quantize", 202, json=order).json()["id"])

        broken = pack("zip", sentences() | {"last.npz": bytes(40)})
        assert_problem(service.post("/datasets", 422, data=broken), "invalid_data", "feed 'last.npz'")
        unfit = pack("zip", sentences() | {"z.npz": npz(ids=np.ones((1, 1, 1)))})
        assert_problem(service.post("/quantize", 422, files=form(lookup_model(), unfit)), "invalid_data", "'z.npz'")
