"""GET /jobs/{id}/events."""

import json
import os
from pathlib import Path

import jsonschema
import pytest

from service import OPENAPI, PATIENCE_S, Service, assert_problem, dense_inputs, dense_model, npz, until

JOB = jsonschema.Draft202012Validator({"$ref": "#/components/schemas/Job", "components": OPENAPI["components"]})


@pytest.fixture
def service(tmp_path):
    """Its jobs stay queued."""
    with Service(tmp_path, "--workers", "0") as running:
        yield running


def follow(service, job_id):
    return service.http.get(f"http://{service.address}/jobs/{job_id}/events", stream=True, timeout=PATIENCE_S)


def jobs_in(response):
    for line in response.iter_lines(chunk_size=None):
        if line and not line.startswith(b":"):
            assert line.startswith(b"data: ")
            job = json.loads(line.removeprefix(b"data: "))
            JOB.validate(job)
            yield job


def test_events_follow_a_job_to_its_end(tmp_path):
    with Service(tmp_path) as service:
        job_id = service.submit(dense_model(), npz(x=dense_inputs()), precision="int8")
        jobs = list(jobs_in(follow(service, job_id)))
        assert jobs[-1] == service.finish(job_id)
        assert [job["progress"] for job in jobs] == sorted(job["progress"] for job in jobs)

        again = service.get(f"/jobs/{job_id}/events")
        assert again.headers["Content-Type"] == "text/event-stream"
        assert again.text.endswith("}\n\n")
        assert list(jobs_in(again)) == jobs[-1:]


def test_the_first_event_comes_at_once_and_a_large_one_comes_whole(service):
    job_id = service.submit(dense_model(), layers=[{"match": "first", "precision": "w8"}] * 5000)
    jobs = jobs_in(follow(service, job_id))
    assert next(jobs) == service.job(job_id)
    cancelled = service.post(f"/jobs/{job_id}/cancel").json()
    assert list(jobs) == [cancelled]


def test_a_stream_ends_when_the_service_stops(service):
    jobs = jobs_in(follow(service, service.submit(dense_model())))
    assert next(jobs)["state"] == "queued"
    service.process.terminate()
    assert list(jobs) == []
    assert service.process.wait(PATIENCE_S) == 0


def test_a_client_that_hangs_up_frees_its_thread(service):
    job_id = service.submit(dense_model())
    tasks = Path(f"/proc/{service.process.pid}/task")
    before = set(os.listdir(tasks))
    with service.connect() as connection:
        connection.sendall(f"GET /jobs/{job_id}/events HTTP/1.1\r\nHost: {service.address}\r\n\r\n".encode())
        assert connection.recv(12) == b"HTTP/1.1 200"
        assert set(os.listdir(tasks)) - before
    until(lambda: not set(os.listdir(tasks)) - before)


def test_head_does_not_wait_and_an_unknown_job_is_a_problem(service):
    job_id = service.submit(dense_model())
    assert service.request("HEAD", f"/jobs/{job_id}/events", 200).headers["Content-Type"] == "text/event-stream"
    with service.connect() as connection:
        connection.sendall(f"HEAD /jobs/{job_id}/events HTTP/1.1\r\nHost: localhost\r\n\r\n".encode())
        assert connection.makefile("rb").read().partition(b"\r\n\r\n")[2] == b""
    assert service.job(job_id)["state"] == "queued"
    assert_problem(service.get("/jobs/0123/events", 404), "not_found")
