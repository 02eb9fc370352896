"""/metrics and /readyz."""

import re
import shutil
import subprocess
import time
from pathlib import Path

import pytest

from service import Service, assert_problem, dense_inputs, dense_model, until
from support import ROOT

INFER = 'method="POST",route="/v2/models/{model}/infer"'


def scrape(service):
    samples = [line.rpartition(" ") for line in service.get("/metrics").text.splitlines() if not line.startswith("#")]
    values = {series: float(value) for series, _, value in samples}
    assert len(values) == len(samples)
    return values


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    """It has run a job, and has answered three inferences and refused one."""
    with Service(tmp_path_factory.mktemp("metrics")) as started:
        started.finish(started.submit(dense_model(), name="net"))
        tensor = {"name": "x", "datatype": "FP32", "shape": [1, 64], "data": dense_inputs(1).tolist()}
        for model, status in ("net", 200), ("net", 200), ("net", 200), ("absent", 404):
            started.post(f"/v2/models/{model}/infer", status, json={"inputs": [tensor]})
        yield started


@pytest.mark.skipif(not shutil.which("promtool"), reason="needs promtool: scripts/install-packages services")
def test_promtool_accepts_them(service):
    text = service.get("/metrics").text
    done = subprocess.run(["promtool", "check", "metrics"], input=text, capture_output=True, text=True, check=False)
    assert (done.returncode, done.stdout + done.stderr) == (0, "")


def test_the_manual_lists_exactly_those_that_there_are(service):
    listed = re.findall(r"^\| `((?:quantd|process)_\w+)", (ROOT / "docs" / "monitoring.md").read_text(), re.MULTILINE)
    assert sorted(listed) == sorted(re.findall(r"# TYPE (\w+)", service.get("/metrics").text))


def test_requests_are_counted_and_timed_by_route(service):
    values = scrape(service)
    assert values[f'quantd_http_requests_total{{{INFER},status="200"}}'] == 3
    assert values[f'quantd_http_requests_total{{{INFER},status="404"}}'] == 1
    buckets = [value for series, value in values.items() if f"seconds_bucket{{{INFER}," in series]
    assert buckets == sorted(buckets)
    assert buckets[-1] == values[f"quantd_http_request_duration_seconds_count{{{INFER}}}"] == 4
    assert values[f"quantd_http_request_duration_seconds_sum{{{INFER}}}"] > 0
    assert values["quantd_http_requests_in_progress"] == 1


def test_clients_cannot_make_new_series(service):
    def wander(number):
        service.get(f"/nowhere{number}", 404)
        service.get(f"/jobs/{number}", 404)
        service.request(f"VERB{number}", "/jobs", 405)
        return scrape(service)

    wander(1)
    before, after = wander(2), wander(3)
    assert before.keys() == after.keys()
    assert after['quantd_http_requests_total{method="any",route="unmatched",status="405"}'] == 3


def test_the_queue_is_counted(tmp_path):
    with Service(tmp_path, "--workers", "0") as service:
        jobs = [service.submit(dense_model()) for _ in range(3)]
        service.post(f"/jobs/{jobs[0]}/cancel")
        values = scrape(service)
    states = ["queued", "running", "succeeded", "failed", "cancelled"]
    assert [values[f'quantd_jobs{{state="{state}"}}'] for state in states] == [2, 0, 0, 0, 1]
    assert (values["quantd_queue_depth"], values["quantd_records_up"]) == (2, 1)


def test_the_process_is_described(service):
    descriptors = Path(f"/proc/{service.process.pid}/fd")
    until(lambda: scrape(service)["process_open_fds"] == len(list(descriptors.iterdir())))
    until(lambda: scrape(service)["quantd_http_connections"] == 1)
    with service.connect():
        until(lambda: scrape(service)["quantd_http_connections"] == 2)

    values = scrape(service)
    assert 1 << 20 < values["process_resident_memory_bytes"] < values["quantd_memory_capacity_bytes"]
    assert 0 < values["quantd_disk_free_bytes"] <= shutil.disk_usage(service.data).total
    assert time.time() - 86400 < values["process_start_time_seconds"] < time.time()
    assert any(f'quantd_build_info{{version="{service.get("/v2").json()["version"]}",' in series for series in values)


@pytest.mark.parametrize(
    ("folder", "word"), [("scratch", "scratch"), ("blobs/models", "blobs"), ("blobs/datasets", "blobs")]
)
def test_the_service_is_not_ready_while_a_folder_is_unusable(service, folder, word):
    path = service.data / folder
    aside = path.rename(service.data / "aside")
    try:
        response = service.get("/readyz", 503)
        assert_problem(response, "unavailable", word, "cannot be written")
        assert str(path) not in response.text
        assert f"cannot write in {path}: No such file" in service.log()
        assert word in service.get("/v2/health/ready", 503).json()["error"]
        service.get("/healthz")
        service.get("/metrics")
    finally:
        aside.rename(path)
    assert service.get("/readyz").json()["ready"]
