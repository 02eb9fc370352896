"""A config that was saved another ordinary way, wherever one is read."""

import json

import numpy as np
import pytest
from onnx import helper

from service import Service
from support import make_model, quantd

WEIGHTS = {"w": np.random.default_rng(0).normal(size=(32, 32)).astype(np.float32)}
NODES = [helper.make_node("MatMul", ["x", "w"], ["y"], "Head"), helper.make_node("MatMul", ["y", "w"], ["z"], "Tail")]
MODEL = make_model(NODES, {"x": ("float32", ["n", 32])}, ["z"], WEIGHTS).SerializeToString()

PLAIN = """{
  "plan": {"version": 1, "layers": [{"name": "Head", "precision": "w4"}, {"name": "Tail", "precision": "keep"}]},
  "layers": [{"match": "T*", "op": "MatMul", "precision": "w8"}],
  "skip": ["smoothing"],
  "tags": ["Café // 'True', #1,5"]
}"""
SHOUTED = PLAIN
for word in ["plan", "version", "layers", "name", "precision", "match", "op", "skip", "w4", "w8", "keep", "smoothing"]:
    SHOUTED = SHOUTED.replace(f'"{word}"', f'"{word.upper()}"')
WAYS = [
    PLAIN.encode("utf-8-sig"),
    PLAIN.encode("latin-1"),
    PLAIN.replace("\n", "\r\n").encode("utf-16"),
    PLAIN.replace("\n", "\r").encode("utf-16-be"),
    SHOUTED.encode(),
]
SLIPS = {
    '{\n  // Small\n  "precision": "w8"\n}': "line 2 has a comment",
    '{"precision": "w8" /* Small */}': "line 1 has a comment",
    '# Small\n{"precision": "w8"}': "line 1 has a comment",
    '{\r\n"tags": ["a\\"//"],\r\n"precision": "w8",\r\n}': "line 3 has a trailing comma",
    '{"tags": ["a",]}': "trailing comma",
    "{'precision': 'w8'}": "single quotes",
    "{\u201cprecision\u201d: \u201cw8\u201d}": "curly quotes",
    '{"precision":\u00a0"w8"}': "no-break space",
    '{"a": [1,2],\n"budget": {"min_cosine": 0,99}}': "line 2 has a number with a decimal comma",
    "{precision: w8}": "key without double quotes",
    '{"precision": None}': "Python's",
    "# Small\nprecision: w8\n": "line 2 looks like YAML",
    "---\nprecision: w8\n": "looks like YAML",
    'precision = "w8"': "looks like TOML",
    '{"precision": "w8", "Precision": "w4"}': "'precision' is there twice, in different letter case",
}


def quantize(config, folder, status=0):
    (folder / "model.onnx").write_bytes(MODEL)
    (folder / "config").write_bytes(config)
    files = ["--config", f"@{folder / 'config'}", "-o", folder / "out.onnx", "--report", folder / "report.json"]
    done = quantd("quantize", folder / "model.onnx", *files, status=status)
    if status:
        return done.stderr
    return (folder / "out.onnx").read_bytes(), json.loads((folder / "report.json").read_text())["config"]


def test_a_file_gives_the_same_model_however_it_is_saved(tmp_path):
    want = quantize(PLAIN.encode(), tmp_path)
    for config in WAYS:
        assert quantize(config, tmp_path) == want
    assert quantize(PLAIN.replace("MatMul", "matmul").encode(), tmp_path)[0] == want[0]


@pytest.mark.parametrize("text", SLIPS)
def test_a_slip_is_named(text, tmp_path):
    assert SLIPS[text] in quantize(text.encode(), tmp_path, status=1)


def test_the_service_reads_forms_and_bodies_likewise(tmp_path):
    with Service(tmp_path) as service:

        def outcome(**body):
            job = service.post("/quantize?wait=60", 200, **body).json()
            return job["config"], job["result"]["model"]

        want = outcome(files={"model": MODEL, "config": PLAIN})
        for config in WAYS:
            assert outcome(files={"model": MODEL, "config": config}) == want
        model = service.post("/models", 200, data=MODEL).json()["id"]
        assert outcome(data=f'{{"Model": "{model}", "Config": {SHOUTED}}}'.encode("utf-16")) == want

        assert "YAML" in service.post("/quantize", 422, files={"model": MODEL, "config": "precision: w8"}).text
        assert "trailing comma" in service.post("/quantize", 400, data=f'{{"model": "{model}",}}').text
        # No spelling of a key gets round --allow-uri.
        service.post("/quantize", 403, json={"model": model, "config": {"Output_URI": f"file://{tmp_path}/out/"}})
