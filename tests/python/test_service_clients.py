"""The ways in which curl and requests send a file. tritonclient has test_service_inference.py."""

import json
import shutil
import subprocess

import pytest
import urllib3

from service import Service, dense_inputs, dense_model, digest, npz

MODEL = dense_model().SerializeToString()
LARGE_DATASET = npz(x=dense_inputs(8192))  # Past the megabyte from which curl sends Expect by itself.
CALIBRATION = npz(x=dense_inputs())

needs_curl = pytest.mark.skipif(not shutil.which("curl"), reason="needs curl")


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    folder = tmp_path_factory.mktemp("clients")
    for name, content in {"model.onnx": MODEL, "large.npz": LARGE_DATASET, "calibration.npz": CALIBRATION}.items():
        (folder / name).write_bytes(content)
    with Service(folder, "--max-upload", "3MiB") as started:
        yield started


def curl(service, path, *options, stdin=None):
    """The answer's body, and the statuses that curl saw, with any interim one."""
    command = ["curl", "-q", "-sv", "--noproxy", "*", "--expect100-timeout", "100", *options, service.url + path]
    done = subprocess.run(command, cwd=service.data.parent, input=stdin, capture_output=True, check=True)
    return done.stdout, [int(line.split()[2]) for line in done.stderr.splitlines() if line.startswith(b"< HTTP/")]


@needs_curl
def test_curl_uploads_with_expect_and_in_chunks(service):
    body, statuses = curl(service, "/datasets", "--data-binary", "@large.npz")
    assert (json.loads(body)["id"], statuses) == (digest(LARGE_DATASET), [100, 201])
    body, statuses = curl(service, "/datasets", "-X", "POST", "-T", "-", stdin=LARGE_DATASET)
    assert (json.loads(body)["id"], statuses) == (digest(LARGE_DATASET), [100, 200])
    assert curl(service, f"/datasets/{digest(LARGE_DATASET)}/file") == (LARGE_DATASET, [200])


@needs_curl
@pytest.mark.parametrize("header", ["Expect: 100-continue", "Transfer-Encoding: chunked"])
def test_curl_runs_a_job_from_a_form(service, header):
    parts = "-F", "model=@model.onnx", "-F", "calibration=@calibration.npz", "-F", 'config={"precision": "int8"}'
    job = json.loads(curl(service, "/quantize?wait=100", "-H", header, *parts)[0])
    assert job["state"] == "succeeded"
    assert digest(curl(service, f"/jobs/{job['id']}/model")[0]) == job["result"]["model"]


@needs_curl
def test_curl_is_stopped_at_the_limit(service):
    body, statuses = curl(service, "/quantize", "-F", "model=@large.npz", "-F", "calibration=@large.npz")
    assert (json.loads(body)["code"], statuses) == ("too_large", [413])
    # This body has no end.
    body, statuses = curl(service, "/models", "-X", "POST", "-T", "/dev/zero")
    assert (json.loads(body)["code"], statuses) == ("too_large", [100, 413])


@pytest.mark.parametrize("headers", [{}, {"Expect": "100-continue"}])
def test_requests_sends_a_form_whole_or_in_chunks(service, headers):
    parts = {"model": ("m.onnx", MODEL), "calibration": ("c.npz", CALIBRATION), "config": '{"precision": "int8"}'}
    body, content_type = urllib3.encode_multipart_formdata(parts)
    headers = headers | {"Content-Type": content_type}
    chunks = (body[start : start + 1000] for start in range(0, len(body), 1000))
    jobs = [service.post("/quantize?wait=100", data=data, headers=headers).json() for data in (body, chunks)]
    assert [job["state"] for job in jobs] == ["succeeded"] * 2
    assert jobs[0]["result"] == jobs[1]["result"]
