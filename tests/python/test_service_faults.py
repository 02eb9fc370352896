"""Each step from an upload to an inference, with its Nth allocation or write failing: once, and from there on."""

import contextlib
import errno
import http.client
import json

import numpy as np
import onnx
import pytest
import urllib3
from onnx import helper

from faults import FrailService, RefusedError, faults_of, lasting, sweep
from service import PATIENCE_S, digest, npz
from support import make_model

MEMORY_FAULTS = faults_of(errno.ENOMEM)
ALL_FAULTS = faults_of(errno.ENOMEM, errno.ENOSPC, errno.EIO)
CONFIG = {"precision": "int8", "calibrator": "minmax", "name": "new", "tags": ["a tag that outgrows a small buffer"]}
WIDTH = 16


def small_model(seed, columns=4):
    weights = {"w": np.random.default_rng(seed).standard_normal((WIDTH, columns), np.float32)}
    nodes = [helper.make_node("MatMul", ["x", "w"], ["h"], name="layer"), helper.make_node("Relu", ["h"], ["y"])]
    model = make_model(nodes, {"x": ("float32", ["batch", WIDTH])}, {"y": ("float32", ["batch", columns])}, weights)
    return model.SerializeToString()


def samples(seed, count=2):
    return np.random.default_rng(seed).standard_normal((count, WIDTH), np.float32)


def store_inputs(service):
    """The body of a request to quantize them."""
    model = json.loads(service.call("POST", "/models", small_model(0)))["id"]
    calibration = json.loads(service.call("POST", "/datasets", npz(x=samples(0))))["id"]
    return {"model": model, "calibration": calibration, "config": CONFIG}


def submit(service, order):
    return json.loads(service.call("POST", "/quantize", json.dumps(order), {"Content-Type": "application/json"}))["id"]


@pytest.fixture
def service(tmp_path):
    with FrailService(tmp_path) as started:
        yield started


@pytest.fixture
def idle(tmp_path):
    with FrailService(tmp_path, "--workers", "0") as started:
        yield started


def sweep_requests(service, fault, action, **options):
    assert sweep(service, service.script.requests, fault, action, samples=15, **options) > 0


@pytest.mark.parametrize("fault", MEMORY_FAULTS, ids=str)
def test_a_connection_that_cannot_be_taken_is_closed(idle, fault):
    def connect():
        with contextlib.closing(http.client.HTTPConnection(idle.address, timeout=PATIENCE_S)) as connection:
            try:
                connection.request("GET", "/healthz")
                return connection.getresponse().status
            except ConnectionError as error:
                raise RefusedError(None, {"error": repr(error)}) from None

    assert sweep(idle, idle.script.pool, fault, connect, samples=25) > 0


@pytest.mark.parametrize("fault", ALL_FAULTS, ids=str)
def test_uploads(idle, fault):
    model, dataset = small_model(1), npz(x=samples(1))
    sweep_requests(idle, fault, lambda: lasting(idle.call("POST", "/models?name=new", model)))
    sweep_requests(idle, fault, lambda: lasting(idle.call("POST", "/datasets", dataset)))


@pytest.mark.parametrize("fault", ALL_FAULTS, ids=str)
def test_a_submission(idle, fault):
    parts = {"model": ("m", small_model(1)), "calibration": ("c", npz(x=samples(1))), "config": json.dumps(CONFIG)}
    body, kind = urllib3.encode_multipart_formdata(parts)
    headers = {"Content-Type": kind, "Idempotency-Key": "key"}
    sweep_requests(idle, fault, lambda: lasting(idle.call("POST", "/quantize", body, headers)) | {"id": None})


@pytest.mark.parametrize("fault", MEMORY_FAULTS, ids=str)
def test_a_submission_by_uri(tmp_path, fault):
    onnx.save(onnx.load_from_string(small_model(1)), tmp_path / "m.onnx", save_as_external_data=True, size_threshold=0)
    config = {"output_uri": (tmp_path / "out").as_uri()}
    order = {"model": {"uri": (tmp_path / "m.onnx").as_uri()}, "config": config}
    with FrailService(tmp_path, "--workers", "0", "--allow-uri", tmp_path.as_uri()) as idle:
        sweep_requests(idle, fault, lambda: lasting(idle.call("POST", "/quantize", json.dumps(order))) | {"id": None})


def finish(service, job_id):
    """A pool whose faults persist can end no job. It has met them all once it has cleared the job's folder."""
    pool = service.script.pool
    while not (job := json.loads(service.call("GET", f"/jobs/{job_id}?wait=0.01")))["finished_at"]:
        if pool.has_struck and not any(service.data.glob("scratch/*")):
            pool.lift()
            service.hasten()
    return job


def run_job(service, order):
    job = finish(service, submit(service, order))
    if not job["result"] and job["error"]["code"] == "worker_crashed":
        # A process that cannot start, or read its order, can say so only in the log.
        last_words = service.log().rpartition("started in process")[2]
        assert "memory" in last_words, job
        assert job["stage"] is None, job
        job["error"]["code"] = "out_of_memory"
    if not job["result"]:
        raise RefusedError(None, job["error"])
    model, report = (service.call("GET", f"/jobs/{job['id']}/{part}") for part in ("model", "report"))
    return job["state"], job["error"], digest(model), lasting(report)


@pytest.mark.parametrize("part", ["pool", "job"])
@pytest.mark.parametrize("fault", ALL_FAULTS, ids=str)
def test_a_job(service, fault, part):
    order = store_inputs(service)
    sweep(service, getattr(service.script, part), fault, lambda: run_job(service, order), samples=4)


def test_a_job_that_misses_its_budget(service):
    order = store_inputs(service) | {"config": CONFIG | {"budget": {"min_sqnr_db": 150}}}
    assert finish(service, submit(service, order))["error"]["code"] == "budget_not_met"
    sweep(service, service.script.pool, MEMORY_FAULTS[0], lambda: run_job(service, order), samples=4)


@pytest.mark.parametrize("fault", MEMORY_FAULTS, ids=str)
def test_downloads(service, fault):
    job = finish(service, submit(service, store_inputs(service) | {"config": {"precision": "int8"}}))["id"]
    for path in (f"/jobs/{job}", f"/jobs/{job}/report", f"/jobs/{job}/report.html", f"/jobs/{job}/model", "/jobs"):
        sweep_requests(service, fault, lambda path=path: service.call("GET", path))


@pytest.mark.parametrize("fault", MEMORY_FAULTS, ids=str)
def test_loading_and_inference(service, fault):
    """The packed weights are big enough for huge pages."""
    records = service.records()
    service.call("POST", "/models?name=new", small_model(0, columns=4096))
    job = finish(service, submit(service, store_inputs(service) | {"model": "new"}))
    result = service.call("GET", f"/jobs/{job['id']}/model")
    service.delete_all_but(records)

    tensor = {"name": "x", "datatype": "FP32", "shape": [1, WIDTH], "data": samples(2, count=1).tolist()}
    for is_binary in (False, True):
        body = json.dumps({"inputs": [tensor], "parameters": {"binary_data_output": is_binary}})
        sweep_requests(
            service,
            fault,
            lambda body=body: service.call("POST", f"/v2/models/{digest(result)}/infer", body),
            prepare=lambda: service.call("POST", "/models", result),
        )
