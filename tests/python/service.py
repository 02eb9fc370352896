"""A real `quantd serve` on loopback, and small models to give it.

Every answer that passes through `Service.request` is checked against api/openapi.yaml."""

import contextlib
import hashlib
import io
import json
import os
import re
import signal
import socket
import subprocess
import time
from pathlib import Path
from urllib.parse import urlsplit

import jsonschema
import numpy as np
import requests
import yaml
from onnx import helper

from support import QUANTD, ROOT, make_model

OPENAPI = yaml.safe_load((ROOT / "api" / "openapi.yaml").read_text())
PATIENCE_S = 120


def until(condition):
    """Polls until the condition gives something true, and returns that."""
    deadline = time.monotonic() + PATIENCE_S
    while not (value := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.005)
    return value


def is_alive(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] not in "ZX"
    except (FileNotFoundError, ProcessLookupError):
        return False


def follow(node):
    """What a reference within the API description stands for."""
    if "$ref" not in node:
        return node
    _, section, kind, name = node["$ref"].split("/")
    return OPENAPI[section][kind][name]


def check_against_openapi(response):
    path, method = urlsplit(response.url).path, response.request.method.lower()
    for pattern, item in OPENAPI["paths"].items():
        if method not in item or not re.fullmatch(re.sub(r"\{\w+\}", "[^/]+", pattern), path):
            continue
        described = follow(item[method]["responses"][str(response.status_code) if response.ok else "default"])
        media = described["content"][response.headers["Content-Type"]] if response.content else {}
        if media and response.headers["Content-Type"].endswith("json"):
            schema = media["schema"] | {"components": OPENAPI["components"]}
            jsonschema.Draft202012Validator(schema).validate(response.json())


class Service:
    """One data folder, and the process that serves it. Leaving the `with` block asserts a clean stop."""

    executable = QUANTD
    command = "serve"

    def __init__(self, folder, *options, env=None):
        self.data = folder / "data"
        self.log_path = folder / "service.log"
        self.http = requests.Session()
        self.http.trust_env = False
        self.start(*options, env=env)

    def start(self, *options, env=None):
        defaults = {"QUANTD_LISTEN": "127.0.0.1:0", "QUANTD_WORKERS": "1", "QUANTD_THREADS": "2"}
        self.launch([self.command, "--data", self.data, *options], os.environ | defaults | (env or {}))

    def launch(self, arguments, env):
        with self.log_path.open("a") as log:
            command = [self.executable, *arguments]
            self.process = subprocess.Popen(
                command, stdout=subprocess.PIPE, stderr=log, text=True, env=env, start_new_session=True
            )
        ready = re.fullmatch(r"listening on (https?)://\S+:(\d+)\n", self.process.stdout.readline())
        assert ready, self.log()
        self.port = int(ready[2])
        self.address = f"127.0.0.1:{self.port}"
        self.url = f"{ready[1]}://{self.address}"

    def stop(self, number=signal.SIGTERM):
        self.process.send_signal(number)
        rest, _ = self.process.communicate(timeout=PATIENCE_S)
        self.http.close()
        assert rest == ""
        assert self.process.returncode == (-number if number == signal.SIGKILL else 0), self.log()
        assert not re.search("Sanitizer|runtime error", self.log()), self.log()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        try:
            if self.process.returncode is None:
                self.stop()
        finally:
            self.process.kill()

    def log(self):
        return self.log_path.read_text(errors="replace")

    def request(self, method, path, status, **options):
        response = self.http.request(method, self.url + path, timeout=2 * PATIENCE_S, **options)
        assert response.status_code == status, response.text
        check_against_openapi(response)
        return response

    def get(self, path, status=200, **options):
        return self.request("GET", path, status, **options)

    def post(self, path, status=200, **options):
        return self.request("POST", path, status, **options)

    def put(self, path, status=200, **options):
        return self.request("PUT", path, status, **options)

    def delete(self, path, status=204, **options):
        return self.request("DELETE", path, status, **options)

    @contextlib.contextmanager
    def connect(self):
        with socket.create_connection(("127.0.0.1", self.port), timeout=PATIENCE_S) as connection:
            yield connection

    def ids(self, path):
        return [item["id"] for item in self.get(path).json()["items"]]

    def files(self):
        """The names of the blobs and of the scratch files."""
        return sorted(path.name for path in [*self.data.glob("blobs/*/*"), *self.data.glob("scratch/*")])

    def upload(self, model, name=None):
        return self.post("/models", 201, data=model.SerializeToString(), params={"name": name}).json()["id"]

    def submit(self, model, calibration=None, **config):
        return self.post("/quantize", 202, files=form(model, calibration, config)).json()["id"]

    def job(self, job_id):
        return self.get(f"/jobs/{job_id}").json()

    def finish(self, job_id, state="succeeded"):
        job = self.get(f"/jobs/{job_id}", params={"wait": PATIENCE_S}).json()
        assert job["state"] == state, job
        return job

    def job_process(self, job_id, start=1):
        """The id of the process that the service starts for the job, the `start`-th time."""
        started = re.compile(rf"job {job_id}: attempt \d+ started in process (\d+)")
        return int(until(lambda: started.findall(self.log())[start - 1 :])[0])

    def freeze(self, job_id, start=1):
        """Holds a slow job in mid-run, and returns the id of its process."""
        pid = self.job_process(job_id, start)
        until(lambda: self.job(job_id)["stage"])
        os.kill(pid, signal.SIGSTOP)
        assert self.job(job_id)["state"] == "running"
        return pid


def assert_problem(response, code, *words):
    problem = response.json()
    assert response.headers["Content-Type"] == "application/problem+json"
    assert (problem["code"], problem["status"]) == (code, response.status_code), problem
    for word in words:
        assert word in problem["detail"], problem


def digest(data):
    return hashlib.sha256(data).hexdigest()


def npz(**arrays):
    file = io.BytesIO()
    np.savez(file, **arrays)
    return file.getvalue()


def form(model, calibration=None, config=None):
    parts = {"model": model if isinstance(model, bytes) else model.SerializeToString()}
    if calibration is not None:
        parts["calibration"] = calibration
    if config:
        parts["config"] = (None, json.dumps(config))
    return parts


def dense_model(seed=0):
    """x [batch, 64] to y [batch, 32], through two layers."""
    random = np.random.default_rng(seed)
    nodes = [
        helper.make_node("MatMul", ["x", "w1"], ["h"], name="first"),
        helper.make_node("Relu", ["h"], ["r"]),
        helper.make_node("MatMul", ["r", "w2"], ["y"], name="second"),
    ]
    weights = {"w1": random.standard_normal((64, 128), np.float32), "w2": random.standard_normal((128, 32), np.float32)}
    return make_model(nodes, {"x": ("float32", ["batch", 64])}, {"y": ("float32", ["batch", 32])}, weights)


def dense_inputs(samples=64, seed=1):
    return np.random.default_rng(seed).standard_normal((samples, 64), np.float32)


def lookup_model(width=16, layers=1):
    """ids [batch, length], each below 100, to y [batch, length, width]."""
    random = np.random.default_rng(2)
    weights = {"table": random.standard_normal((100, width), np.float32)}
    nodes = [helper.make_node("Gather", ["table", "ids"], ["h0"], name="embed")]
    for layer in range(layers):
        weights[f"w{layer}"] = random.standard_normal((width, width), np.float32) * np.float32(width**-0.5)
        output = "y" if layer == layers - 1 else f"h{layer + 1}"
        nodes.append(helper.make_node("MatMul", [f"h{layer}", f"w{layer}"], [output]))
    inputs = {"ids": ("int64", ["batch", "length"])}
    return make_model(nodes, inputs, {"y": ("float32", ["batch", "length", width])}, weights)


def unsupported_model():
    """Its one operator, Frobnicate, is in no engine."""
    node = helper.make_node("Frobnicate", ["x"], ["y"], domain="example")
    model = make_model([node], {"x": ("float32", [1])}, {"y": ("float32", [1])})
    model.opset_import.append(helper.make_opsetid("example", 1))
    return model


def submit_slow_job(service):
    """A job of some tens of billions of operations: long enough to be caught running."""
    ids = np.random.default_rng(3).integers(0, 100, (64, 256))
    return service.submit(lookup_model(width=512, layers=4), npz(ids=ids), precision="int8", calibrator="minmax")
