"""Schemathesis makes requests, right and wrong, from api/openapi.yaml. None may get a 5xx, or an answer that the
description does not allow. QUANTD_TEST_EXAMPLES=N makes the run longer, and adds the boundary of every field."""

import copy
import json
import os
import subprocess
import sys

from onnx import helper

from places import Place, serving
from service import OPENAPI, dense_inputs, dense_model, follow, npz
from support import make_model

EXAMPLES = os.environ.get("QUANTD_TEST_EXAMPLES")
CHECKS = ["status_code", "content_type", "response_headers", "response_schema"]
INFERENCE = {"inputs": [{"name": "x", "datatype": "FP32", "shape": [2], "data": [-1, 1]}]}


def stock(service, name, seed):
    """Stores one of everything, and gives what may stand in a path, by the segment before it."""
    service.upload(dense_model(seed), name)
    dataset = service.post("/datasets", 201, data=npz(x=dense_inputs(8, seed))).json()["id"]
    order = {"model": name, "calibration": dataset, "config": {"precision": "int8"}}
    job = service.finish(service.post("/quantize", 202, json=order).json()["id"])
    stored = {"jobs": [job["id"]], "models": [name, job["result"]["model"]], "datasets": [dataset], "names": [name]}
    return stored | {"console": ["main.js", "page.css", "icon.svg", "frame.html"]}


def with_real_ids(service):
    """Chance would never hit on an id. So the right requests get real ones, and the wrong ones still get anything."""
    kept, spare = stock(service, "kept", 1), stock(service, "spare", 2)
    vector = ("float32", ["length"])
    service.upload(make_model([helper.make_node("Relu", ["x"], ["y"])], {"x": vector}, {"y": vector}), "relu")

    described = copy.deepcopy(OPENAPI)
    for path, item in described["paths"].items():
        shared = [follow(parameter) for parameter in item.pop("parameters", [])]
        for method, operation in item.items():
            real = {"models": ["relu"], "versions": [1]} if path.startswith("/v2") else kept
            real = spare if method in ("delete", "put") else real
            for parameter in shared:
                before = path.partition(f"/{{{parameter['name']}}}")[0].rpartition("/")[2]
                schema = {"type": follow(parameter["schema"])["type"], "enum": real[before]}
                operation.setdefault("parameters", []).append(parameter | {"schema": schema})

    def json_body(node):
        return node["content"]["application/json"]

    order = json_body(described["paths"]["/quantize"]["post"]["requestBody"])["schema"]["properties"]
    pointer = json_body(described["paths"]["/names/{name}"]["put"]["requestBody"])["schema"]["properties"]
    order["model"] = pointer["model"] = {"enum": kept["models"]}
    order["calibration"] = order["validation"] = {"enum": kept["datasets"]}
    json_body(described["components"]["requestBodies"]["Inference"])["example"] = INFERENCE
    return described


def test_no_request_gets_a_5xx_or_an_answer_outside_the_description(tmp_path):
    logging = "--log-format", "json", "--log-level", "debug"
    with Place() as web, serving(tmp_path, web.url, options=logging) as service:
        (tmp_path / "openapi.json").write_text(json.dumps(with_real_ids(service)))
        start = len(service.log())
        options = {
            "url": f"http://{service.address}",
            "checks": ",".join(["not_a_server_error", *(f"{check}_conformance" for check in CHECKS)]),
            "phases": "examples,coverage,fuzzing" if EXAMPLES else "examples,fuzzing",
            "max-examples": EXAMPLES or 8,
            "seed": 1,
            "generation-database": "none",
            "suppress-health-check": "all",
            "request-timeout": 120,
        }
        command = [sys.executable, "-m", "schemathesis.cli", "run", "openapi.json", "--no-color"]
        command += [f"--{name}={value}" for name, value in options.items()]
        direct = {name: value for name, value in os.environ.items() if not name.lower().endswith("_proxy")}
        done = subprocess.run(command, cwd=tmp_path, env=direct, capture_output=True, text=True, check=False)
        assert done.returncode == 0, done.stdout + done.stderr

    # It got past the lookups: each route that reads something has also succeeded.
    lines = [json.loads(line) for line in service.log()[start:].splitlines()]
    reached = {line["route"] for line in lines if line.get("status") == 200}
    assert {path for path, item in OPENAPI["paths"].items() if "get" in item or path.endswith("/infer")} <= reached
