"""examples/from_mlflow.py between a real MLflow server and a real service, both on loopback.

MLflow is large, so it has an environment of its own, which is made on first use."""

import contextlib
import json
import os
import signal
import socket
import subprocess

import numpy as np
import onnx
import pytest
import requests

from loopback import free_ports
from service import Service, dense_inputs, dense_model, npz, until
from support import ROOT, needs_services

pytestmark = needs_services

PYTHON = ROOT / ".venv" / "mlflow" / "bin" / "python"
# It calls no other machine, and starts none of its background workers.
SETTINGS = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "DO_NOT_TRACK": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",
    "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
    "no_proxy": "127.0.0.1",
}

TRAIN = """
import mlflow, numpy, onnx
with mlflow.start_run() as run:
    mlflow.log_artifact("calibration.npz")
    signature = mlflow.models.infer_signature({"x": numpy.zeros((1, 64), "f4")}, {"y": numpy.zeros((1, 32), "f4")})
    model = onnx.load("model.onnx")
    mlflow.onnx.log_model(model, name="net", signature=signature, pip_requirements=[], registered_model_name="net")
print(run.info.run_id)
"""
PREDICT = """
import mlflow, numpy
feed = dict(numpy.load("calibration.npz"))
models = {name: mlflow.pyfunc.load_model(f"models:/{name}/1") for name in ("net", "net-int8")}
assert models["net"].metadata.signature == models["net-int8"].metadata.signature
numpy.savez("outputs.npz", **{name: model.predict(feed)["y"] for name, model in models.items()})
"""


class Mlflow:
    def __init__(self, folder):
        (self.port,) = free_ports(1)
        self.folder = folder
        self.url = f"http://127.0.0.1:{self.port}"
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("MLFLOW_")}
        self.env = inherited | SETTINGS | {"PYTHONPATH": str(ROOT)}
        self.http = requests.Session()
        self.http.trust_env = False

    @contextlib.contextmanager
    def serving(self):
        command = [PYTHON, "-m", "mlflow", "server", "--host", "127.0.0.1", "--port", str(self.port), "--workers", "1"]
        command += ["--backend-store-uri", "sqlite:///mlflow.db", "--artifacts-destination", "artifacts"]
        with self.http, subprocess.Popen(command, cwd=self.folder, env=self.env, start_new_session=True) as server:
            try:
                until(lambda: server.poll() is not None or self.is_up())
                assert server.poll() is None
                yield
            finally:
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(server.pid, signal.SIGKILL)

    def is_up(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    def python(self, *arguments, status=0):
        env = self.env | {"MLFLOW_TRACKING_URI": self.url}
        done = subprocess.run(
            [PYTHON, *arguments], cwd=self.folder, env=env, capture_output=True, text=True, timeout=300, check=False
        )
        assert done.returncode == status, done.stderr
        return done

    def ask(self, method, path, **options):
        answer = self.http.request(method, self.url + path, timeout=120, **options)
        assert answer.ok, answer.text
        return answer.json()

    def last_run(self):
        """Its status, its metrics and its report."""
        search = {"experiment_ids": ["0"], "max_results": 1, "order_by": ["attributes.start_time DESC"]}
        (run,) = self.ask("POST", "/api/2.0/mlflow/runs/search", json=search)["runs"]
        report = self.ask("GET", "/get-artifact", params={"run_id": run["info"]["run_id"], "path": "report.json"})
        return run["info"]["status"], {metric["key"]: metric["value"] for metric in run["data"]["metrics"]}, report

    def versions(self, name):
        found = self.ask("GET", "/api/2.0/mlflow/model-versions/search", params={"filter": f"name='{name}'"})
        return [version["source"] for version in found.get("model_versions", [])]


@pytest.fixture(scope="module")
def mlflow(tmp_path_factory):
    subprocess.run(["bash", "-ec", "source scripts/common.sh; python_env mlflow"], cwd=ROOT, check=True)
    server = Mlflow(tmp_path_factory.mktemp("mlflow"))
    with server.serving():
        yield server


@pytest.fixture(scope="module")
def quantize(mlflow):
    """Runs the example on a model and a dataset that a training run has left in MLflow."""
    onnx.save(dense_model(), mlflow.folder / "model.onnx")
    (mlflow.folder / "calibration.npz").write_bytes(npz(x=dense_inputs()))
    training = mlflow.python("-c", TRAIN).stdout.split()[-1]

    def run(name, status, **config):
        arguments = ["models:/net/1", "--calibration", f"runs:/{training}/calibration.npz", "--register", name]
        arguments += ["--url", service.url, "--config", json.dumps({"precision": "int8", **config})]
        return mlflow.python("-m", "examples.from_mlflow", *arguments, status=status)

    with Service(mlflow.folder) as service:
        yield run


def test_a_result_within_its_budget_is_logged_and_registered(mlflow, quantize):
    done = quantize("net-int8", 0, budget={"min_sqnr_db": 20}, external_data="always")
    assert mlflow.versions("net-int8") == done.stdout.splitlines()
    status, metrics, report = mlflow.last_run()
    assert status == "FINISHED"
    assert metrics["sqnr_db"] == report["fidelity"]["outputs"]["y"]["sqnr_db"]
    assert metrics["result_bytes"] < metrics["source_bytes"] / 2

    mlflow.python("-c", PREDICT)
    outputs = np.load(mlflow.folder / "outputs.npz")
    noise = np.sum((outputs["net-int8"] - outputs["net"]) ** 2) / np.sum(outputs["net"] ** 2)
    assert 1e-6 < noise < 1e-2


def test_one_that_misses_it_is_logged_as_failed_and_not_registered(mlflow, quantize):
    assert "the budget is not met" in quantize("net-tight", 3, budget={"min_sqnr_db": 90}).stderr
    status, _, report = mlflow.last_run()
    assert (status, report["budget"]["met"]) == ("FAILED", False)
    assert mlflow.versions("net-tight") == []
