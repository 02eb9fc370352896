"""The log: its formats and levels, the ids of requests and jobs, and what must stay out of it."""

import json
import re

import pytest

from service import Service, dense_inputs, dense_model, until
from support import quantd

ID = "X-Request-Id"


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    with Service(tmp_path_factory.mktemp("logs"), "--log-format", "json", "--log-level", "debug") as started:
        started.upload(dense_model(), "net")
        yield started


def lines(service, **wanted):
    """Every line must be JSON in strict UTF-8."""
    whole = service.log_path.read_bytes().rpartition(b"\n")[0].decode().split("\n")
    return [line for line in map(json.loads, whole) if wanted.items() <= line.items()]


def line_of(service, response):
    (line,) = until(lambda: lines(service, message="request", request_id=response.headers[ID]))
    return line


def infer(service, status=200, name="x"):
    tensor = {"name": name, "datatype": "FP32", "shape": [1, 64], "data": dense_inputs(1).tolist()}
    return service.post("/v2/models/net/infer", status, json={"inputs": [tensor]})


def test_a_request_has_one_line(service):
    model = dense_model(1).SerializeToString()
    response = service.post("/models?name=other", 201, data=model)
    line = line_of(service, response)
    assert re.fullmatch(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3}Z", line.pop("time"))
    assert line.pop("duration_ms") > 0
    assert line == {
        "level": "info",
        "message": "request",
        "request_id": response.headers[ID],
        "method": "POST",
        "route": "/models",
        "path": "/models",
        "status": 201,
        "request_bytes": len(model),
        "response_bytes": len(response.content),
    }
    download = line_of(service, service.get("/models/other/file"))
    assert (download["route"], download["response_bytes"]) == ("/models/{id}/file", len(model))
    assert line_of(service, service.get("/jobs/absent", 404))["code"] == "not_found"


def test_a_request_that_is_never_answered_has_a_line_too(service):
    with service.connect() as connection:
        head = f"POST /models HTTP/1.1\r\nHost: 127.0.0.1\r\n{ID}: gone\r\nContent-Length: 9\r\nExpect: 100-continue"
        connection.sendall(f"{head}\r\n\r\n".encode())
        assert connection.recv(4096).startswith(b"HTTP/1.1 100 ")
    assert until(lambda: lines(service, request_id="gone", status=499))


def test_probes_scrapes_and_successful_inference_are_debug_lines(service):
    for response in service.get("/healthz"), service.get("/readyz"), service.get("/metrics"), infer(service):
        assert line_of(service, response)["level"] == "debug"
    assert line_of(service, infer(service, 400, name="wrong"))["level"] == "info"


def test_a_harmless_id_is_kept_and_any_other_is_replaced(service):
    for given in "build-42", "Root=1-5f:a/b+c_d.e", "a" * 128:
        assert service.get("/jobs", headers={ID: given}).headers[ID] == given
    unfit = ["", "two words", 'a"b', "caf\xe9", "a" * 129, None]
    made = {service.get("/absent", 404, headers={ID: given}).headers[ID] for given in unfit}
    assert len(made) == len(unfit)
    assert all(re.fullmatch(r"[0-9a-f]{16}-\d+", text) for text in made)


def test_a_job_is_tied_to_its_request_and_its_process_logs_alike(service):
    response = service.post("/quantize", 202, json={"model": "net"})
    job = response.json()["id"]
    service.finish(job)
    assert lines(service, job_id=job, request_id=response.headers[ID], message="queued")
    assert until(lambda: [line for line in lines(service, job_id=job) if line["message"].startswith("succeeded")])
    stages = [line for line in lines(service, job_id=job, level="debug") if line["message"].startswith("stage ")]
    assert stages
    assert not any("request_id" in line for line in stages)


@pytest.mark.parametrize(
    ("sent", "logged"),
    [
        ("%22%5C%20", '"\\ '),
        ("a%0Ab%1B%C2%85c%E2%80%A8", "a?b???c???"),
        ("%FF%C3%A9%ED%A0%80", "?é???"),
        ("%22" * 900, '"' * 125),
    ],
    ids=["quotes", "controls", "not-utf8", "long"],
)
def test_no_path_breaks_a_line(service, sent, logged):
    assert line_of(service, service.get(f"/jobs/{sent}", 404))["path"] == f"/jobs/{logged}"


def test_text_is_the_default_and_holds_no_secret(tmp_path):
    (tmp_path / "tokens").write_text("right-secret\n")
    with Service(tmp_path, "--token-file", tmp_path / "tokens") as service:
        service.get("/jobs?access_token=secret", 401, headers={"Authorization": "Bearer wrong-secret"})
        service.http.headers.update({"Authorization": "Bearer right-secret", "Cookie": "secret"})
        service.get("/jobs?state=secret", 400)
        service.get("/jobs/1%3Fkey=secret", 404)
        service.get("/user:secret@host", 404)
        service.get("/healthz")
        service.get("/names/a%20b%0A", 404, headers={ID: "last"})
    log = service.log()
    assert "secret" not in log
    assert "/healthz" not in log
    assert log.count(" info request ") == 5
    assert 'Z info request request_id=last method=GET route=/names/{name} path="/names/a b?" status=404 code=' in log


def test_a_level_drops_what_is_below_it(tmp_path):
    with Service(tmp_path, env={"QUANTD_LOG_LEVEL": "error"}) as service:
        service.finish(service.submit(dense_model()))
    assert service.log() == ""


def test_a_failed_start_is_logged_in_the_format_and_wrong_values_are_refused(tmp_path):
    (tmp_path / "data").touch()
    serve = ["serve", "--listen", "127.0.0.1:0", "--data", tmp_path / "data"]
    assert json.loads(quantd(*serve, "--log-format", "json", status=1).stderr)["level"] == "error"
    assert "text or json" in quantd(*serve, "--log-format", "xml", status=2).stderr
    assert "debug, info" in quantd(*serve, "--log-level", "loud", status=2).stderr
