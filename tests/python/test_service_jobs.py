"""POST /quantize, and the routes under /jobs."""

import json
import random
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest

from service import (
    PATIENCE_S,
    Service,
    assert_problem,
    dense_inputs,
    dense_model,
    digest,
    form,
    lookup_model,
    npz,
    unsupported_model,
)
from support import run_ort, sqnr_db

MODEL = dense_model().SerializeToString()
DATASET = npz(x=dense_inputs())


@pytest.fixture
def service(tmp_path):
    with Service(tmp_path) as started:
        yield started


@pytest.fixture
def idle(tmp_path):
    """A service whose jobs stay queued."""
    with Service(tmp_path, "--workers", "0") as started:
        yield started


@pytest.fixture(scope="module")
def untouched(tmp_path_factory):
    """Shared by the tests that must leave nothing in it."""
    with Service(tmp_path_factory.mktemp("untouched")) as started:
        yield started
        assert started.files() == []
        assert started.ids("/jobs") == started.ids("/models") == started.ids("/datasets") == []


def test_a_form_gives_a_smaller_model_that_is_served(service):
    response = service.post("/quantize", 202, files=form(MODEL, DATASET, {"precision": "int8", "name": "net"}))
    path = response.headers["Location"]
    assert path == f"/jobs/{response.json()['id']}"
    job = service.finish(response.json()["id"])
    assert (job["progress"], job["attempts"], job["error"]) == (1, 1, None)
    assert job["inputs"] == {"model": digest(MODEL), "calibration": digest(DATASET), "validation": None}
    assert (job["config"]["precision"], job["config"]["format"]) == ("int8", "qdq")
    assert job["created_at"] <= job["started_at"] <= job["finished_at"]

    result = service.get(f"{path}/model").content
    assert job["result"] == {"model": digest(result), "version": 1}
    assert service.get("/models/net/file").content == result
    report = service.get(f"{path}/report").json()
    assert (report["size"]["source_bytes"], report["size"]["result_bytes"]) == (len(MODEL), len(result))
    assert len(result) < len(MODEL) / 2
    onnx.checker.check_model(result)

    x = dense_inputs(4, seed=9)
    tensor = {"name": "x", "datatype": "FP32", "shape": x.shape, "data": x.tolist()}
    [y] = service.post("/v2/models/net/infer", json={"inputs": [tensor]}).json()["outputs"]
    assert sqnr_db(run_ort(dense_model(), {"x": x})[0], np.reshape(y["data"], y["shape"])) > 25
    assert service.files() == sorted([digest(MODEL), digest(DATASET), digest(result)])


def test_json_with_references_gives_the_same_result_as_a_form(service):
    validation = npz(x=dense_inputs(16, seed=5))
    config = {"precision": "int8"}
    parts = form(MODEL, DATASET, config) | {"validation": validation}
    first = service.post(f"/quantize?wait={PATIENCE_S}", files=parts).json()
    assert first["state"] == "succeeded"
    assert first["result"]["version"] is None
    assert service.get(f"/jobs/{first['id']}/report").json()["fidelity"]["samples"] == 16

    service.put("/names/source", json={"model": digest(MODEL)})
    body = {"model": "source", "calibration": digest(DATASET), "validation": digest(validation), "config": config}
    second = service.post(f"/quantize?wait={PATIENCE_S}", json=body).json()
    assert second["id"] != first["id"]
    assert (second["inputs"], second["result"]) == (first["inputs"], first["result"])


def test_a_model_alone_is_enough_and_outlives_its_job(service):
    job = service.finish(service.submit(MODEL))
    path = f"/jobs/{job['id']}"
    assert service.get(f"{path}/report").json()["fidelity"] is None
    assert_problem(service.post(f"{path}/cancel", 409), "conflict", "succeeded")
    service.delete(path)
    for ending in "", "/model", "/report":
        assert_problem(service.get(path + ending, 404), "not_found", job["id"])
    service.get(f"/models/{job['result']['model']}")


def test_an_index_out_of_range_fails_its_job_alone(service):
    ids = np.full((16, 4), 100)
    job = service.finish(service.submit(lookup_model(), npz(ids=ids), precision="int8", name="net"), "failed")
    assert (job["error"]["code"], job["attempts"], job["result"]) == ("invalid_data", 1, None)
    assert "100" in job["error"]["detail"]
    assert_problem(service.get(f"/jobs/{job['id']}/model", 409), "conflict", "failed")
    service.get("/names/net", 404)
    service.finish(service.submit(lookup_model(), npz(ids=ids - 1), precision="int8"))


BAD_FORMS = {
    "no model": ({"calibration": DATASET}, 400, "invalid_request", "'model'"),
    "unknown part": ({"model": MODEL, "calib": DATASET}, 400, "invalid_request", "'calib'"),
    "part twice": ([("model", MODEL), ("model", MODEL)], 400, "invalid_request", "twice"),
    "not a model": (form(b"hello, world\n"), 422, "invalid_model", "model"),
    "empty model": (form(b""), 422, "invalid_model", "empty"),
    "truncated model": (form(MODEL[:-2000]), 422, "invalid_model", "truncated"),
    "unsupported operator": (form(unsupported_model()), 422, "unsupported", "Frobnicate"),
    "config not JSON": (form(MODEL) | {"config": "{"}, 422, "invalid_config", "JSON"),
    "config too long": (form(MODEL) | {"config": " " * (2 << 20)}, 413, "too_large", "1 MiB"),
    "unknown key": (form(MODEL, config={"precison": "w8"}), 422, "invalid_config", "precison"),
    "bad name": (form(MODEL, config={"name": "a/b"}), 422, "invalid_config", "a/b"),
    "idle rule": (
        form(MODEL, config={"layers": [{"match": "third", "precision": "keep"}]}),
        422,
        "invalid_config",
        "third",
    ),
    "no data": (form(MODEL, config={"precision": "int8"}), 422, "data_required", "int8"),
    "not a dataset": (form(MODEL, b"1,2,3\n"), 422, "invalid_data", "calibration"),
    "input lacking": (form(MODEL, npz(u=dense_inputs(), z=dense_inputs())), 422, "invalid_data", "'x'"),
    "wrong shape": (form(MODEL, npz(x=dense_inputs()[:, :63])), 422, "invalid_data", "63"),
}


@pytest.mark.parametrize("case", BAD_FORMS)
def test_a_bad_form_is_refused_with_its_cause(untouched, case):
    parts, status, code, word = BAD_FORMS[case]
    assert_problem(untouched.post("/quantize", status, files=parts), code, word)
    assert untouched.files() == []


@pytest.mark.parametrize(
    ("body", "status", "code", "word"),
    [
        ("", 400, "invalid_request", "JSON"),
        ("[]", 400, "invalid_request", "object"),
        ("{}", 400, "invalid_request", "'model'"),
        ('{"model": 1}', 400, "invalid_request", "'model'"),
        ('{"model": "a", "model": "b"}', 400, "invalid_request", "duplicate"),
        ('{"model": "a", "precision": "w8"}', 400, "invalid_request", "'precision'"),
        ('{"model": "a", "config": "w8"}', 422, "invalid_config", "'config'"),
        ('{"model": {"uri": "model.onnx"}}', 403, "forbidden", "--allow-uri"),
        ('{"model": "absent"}', 404, "not_found", "'absent'"),
    ],
)
def test_bad_json_is_refused_with_its_cause(untouched, body, status, code, word):
    assert_problem(untouched.post("/quantize", status, data=body), code, word)


@pytest.mark.parametrize(
    ("content_type", "body", "word"),
    [
        ("multipart/form-data", b"", "boundary"),
        ("multipart/form-data; boundary=b", b"", "closing boundary"),
        ("multipart/form-data; boundary=b", b'--b\r\nContent-Disposition: form-data; name="model"\r\n\r\nabc', "cut"),
        ("multipart/form-data; boundary=b", b"--b\r\n\r\nabc\r\n--b--", "no name"),
        ("multipart/form-data; boundary=b", b"--b\r\nX: " + b"x" * 9000, "headers"),
    ],
    ids=range(5),
)
def test_a_malformed_form_is_refused(untouched, content_type, body, word):
    response = untouched.post("/quantize", 400, data=body, headers={"Content-Type": content_type})
    assert_problem(response, "invalid_request", word)


def test_a_form_reads_the_same_however_it_is_spelled_and_cut(idle):
    model = lookup_model()
    model.doc_string = "near misses: \r\n--a:b \r\n--a:b- \r\n--a:b-"
    model = model.SerializeToString()
    body = (
        b"preamble\r\n--a:b-c \r\ncontent-disposition: form-data; name=config\r\n\r\n"
        b'{"tags": ["cut"]}\r\n--a:b-c\r\n'
        b'Content-Type: x/y\r\nContent-Disposition: form-data; filename="a; name=b"; NAME="model"\r\n\r\n'
        + model
        + b"\r\n--a:b-c--\r\nepilogue"
    )
    headers = {"Content-Type": 'Multipart/Form-Data; boundary="a:b-c"; charset=utf-8'}
    generator = random.Random(0)
    for pieces in 1, 30, 1000, len(body):
        cuts = [0, *sorted(generator.sample(range(1, len(body)), pieces - 1)), len(body)]
        chunks = (body[cuts[i] : cuts[i + 1]] for i in range(pieces))
        job = idle.post("/quantize", 202, data=chunks, headers=headers).json()
        assert (job["inputs"]["model"], job["config"]["tags"]) == (digest(model), ["cut"])


def test_an_idempotency_key_gives_one_job(idle):
    key = {"Idempotency-Key": "build-7"}
    config = {"precision": "w8", "tags": ["a"]}
    job = idle.post("/quantize", 202, files=form(MODEL, config=config), headers=key).json()
    body = json.dumps({"config": dict(reversed(config.items())), "model": digest(MODEL), "validation": None})
    assert idle.post("/quantize", 202, data=body, headers=key).json() == job
    for parts in form(MODEL), form(dense_model(1), config=config):
        assert_problem(
            idle.post("/quantize", 422, files=parts, headers=key), "idempotency_key_reused", "Idempotency-Key"
        )
    assert (idle.ids("/jobs"), idle.files()) == ([job["id"]], [digest(MODEL)])


def test_jobs_are_found_by_state_and_tag(idle):
    old, middle, new = (idle.submit(MODEL, tags=tags) for tags in (["a b", "c"], ["a b"], []))
    idle.post(f"/jobs/{old}/cancel")
    assert idle.ids("/jobs") == [new, middle, old]
    assert idle.ids("/jobs?state=queued") == [new, middle]
    assert idle.ids("/jobs?tag=a+b") == [middle, old]
    assert idle.ids("/jobs?tag=a%20b&state=cancelled") == [old]
    assert idle.ids("/jobs?tag=a") == []
    cursor = idle.get("/jobs?limit=1").json()["next"]
    assert idle.ids(f"/jobs?cursor={cursor}") == [middle, old]
    assert_problem(idle.get("/jobs?state=done", 400), "invalid_request", "'done'")


def test_a_queued_job_has_no_result_and_can_be_cancelled(idle):
    path = f"/jobs/{idle.submit(MODEL)}"
    for response in idle.get(f"{path}/model", 409), idle.get(f"{path}/report", 409), idle.delete(path, 409):
        assert_problem(response, "conflict", "queued")
    job = idle.post(f"{path}/cancel").json()
    assert (job["state"], job["attempts"], job["started_at"]) == ("cancelled", 0, None)
    assert idle.post(f"{path}/cancel").json() == job
    idle.delete(path)
    assert_problem(idle.post(f"{path}/cancel", 404), "not_found")


def test_wait_ends_when_the_time_is_up(idle):
    start = time.monotonic()
    job = idle.post("/quantize?wait=0.3", 202, files=form(MODEL)).json()
    assert idle.get(f"/jobs/{job['id']}?wait=0.3").json()["state"] == "queued"
    assert time.monotonic() - start >= 0.6
    for wait in "-1", "soon", "nan", "1e9", "":
        assert_problem(idle.post(f"/quantize?wait={wait}", 400, files=form(MODEL)), "invalid_request", "wait")
    assert idle.ids("/jobs") == [job["id"]]


def test_waiters_stall_nobody_and_all_hear_of_the_end(idle):
    job = idle.submit(MODEL)
    with ThreadPoolExecutor(32) as pool:
        waiters = [pool.submit(idle.finish, job, "cancelled") for _ in range(32)]
        time.sleep(0.3)
        idle.submit(MODEL)
        assert not any(waiter.done() for waiter in waiters)
        idle.post(f"/jobs/{job}/cancel")
        assert [waiter.result(PATIENCE_S / 2)["id"] for waiter in waiters] == [job] * 32
