"""A small client of the service: start one, quantize a model, and run inferences with binary tensors."""

import contextlib
import json
import os
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import requests
from numpy.typing import NDArray

Array = NDArray[Any]
Feed = dict[str, Array]
Json = dict[str, Any]

QUANTD = os.environ.get("QUANTD") or str(Path(__file__).resolve().parents[1] / "build" / "quantd")

JSON_LENGTH = "Inference-Header-Content-Length"
DATATYPES = {"bool": "BOOL", "float16": "FP16", "float32": "FP32", "float64": "FP64"} | {
    f"{sign}int{bits}": f"{sign.upper()}INT{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)
}
DTYPES = {datatype: np.dtype(name) for name, datatype in DATATYPES.items()}


class ServiceError(Exception):
    """The service refused a request, or a job failed. The message has the service's own words."""


class Client:
    def __init__(self, url: str, token: str | None = None) -> None:
        self.url = url.rstrip("/")
        self.http = requests.Session()
        self.http.trust_env = False  # A proxy named in the environment could not reach a service on loopback.
        if token:
            self.http.headers["Authorization"] = f"Bearer {token}"

    def call(self, method: str, path: str, **options: Any) -> requests.Response:
        answer = self.http.request(method, self.url + path, timeout=600, **options)
        if not answer.ok:
            raise ServiceError(f"{method} {path}: {answer.status_code} {answer.text}")
        return answer

    def upload_model(self, model: Path) -> str:
        """Returns the id that the model is served under."""
        with model.open("rb") as file:
            return str(self.call("POST", "/models", data=file).json()["id"])

    def upload_dataset(self, dataset: Path) -> str:
        with dataset.open("rb") as file:
            return str(self.call("POST", "/datasets", data=file).json()["id"])

    def quantize(self, model: Path, calibration: Path, config: Json, watch: Callable[[Json], None]) -> Json:
        """Runs a job to its end and returns it. `watch` sees the job about once a second."""
        with model.open("rb") as model_file, calibration.open("rb") as calibration_file:
            files = {"model": model_file, "calibration": calibration_file}
            job: Json = self.call("POST", "/quantize", files=files, data={"config": json.dumps(config)}).json()
        job = self.follow(job, watch)
        if job["state"] != "succeeded":
            raise ServiceError(f"job {job['id']} {job['state']}: {job.get('error')}")
        return job

    def follow(self, job: Json, watch: Callable[[Json], None]) -> Json:
        """Returns the job once it has ended, in whatever state."""
        while job["state"] in ("queued", "running"):
            watch(job)
            job = self.call("GET", f"/jobs/{job['id']}", params={"wait": 1}).json()
        return job

    def infer(self, model: str, feed: Feed) -> list[Array]:
        """Returns the outputs in the model's order. `model` is an id or a name."""
        inputs = [describe(name, array) for name, array in feed.items()]
        head = json.dumps({"inputs": inputs, "parameters": {"binary_data_output": True}}).encode()
        body = b"".join([head, *(array.tobytes() for array in feed.values())])
        answer = self.call("POST", f"/v2/models/{model}/infer", data=body, headers={JSON_LENGTH: str(len(head))})
        return list(read_outputs(answer.content, int(answer.headers[JSON_LENGTH])))


def describe(name: str, array: Array) -> Json:
    return {
        "name": name,
        "shape": array.shape,
        "datatype": DATATYPES[array.dtype.name],
        "parameters": {"binary_data_size": array.nbytes},
    }


def read_outputs(body: bytes, json_length: int) -> Iterator[Array]:
    """The tensors follow the JSON, in the order in which it lists them."""
    start = json_length
    for output in json.loads(body[:json_length])["outputs"]:
        end = start + output["parameters"]["binary_data_size"]
        yield np.frombuffer(body[start:end], DTYPES[output["datatype"]]).reshape(output["shape"])
        start = end


@contextlib.contextmanager
def local_service(*flags: str) -> Iterator[Client]:
    """Runs a service on a free loopback port, with a store of its own that is removed afterwards."""
    # The user's own QUANTD_TOKEN_FILE or QUANTD_DATABASE must not shape this throwaway service.
    env = {name: value for name, value in os.environ.items() if not name.startswith("QUANTD_") or name == "QUANTD_ISA"}
    with tempfile.TemporaryDirectory(prefix="quantd-") as folder, Path(folder, "log").open("w") as log:
        command = [QUANTD, "serve", "--listen", "127.0.0.1:0", "--data", f"{folder}/data", *flags]
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=log, text=True, env=env) as process:
            try:
                assert process.stdout
                greeting = process.stdout.readline()
                if not greeting.startswith("listening on "):
                    raise ServiceError(f"the service did not start: {Path(log.name).read_text()}")
                client = Client(greeting.split()[-1])
                with client.http:
                    yield client
            finally:
                process.terminate()
