"""/metrics and /readyz."""

import re
import shutil
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import requests

from service import Service, assert_problem, dense_inputs, dense_model, lookup_model, npz, submit_slow_job, until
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


def test_models_and_their_runs_are_counted(service):
    values = scrape(service)
    assert (values["quantd_loaded_models"], values["quantd_inference_requests_in_progress"]) == (1, 0)
    assert 0 < values["quantd_model_memory_bytes"] < values["quantd_model_memory_limit_bytes"]
    assert values['quantd_inference_batch_size_bucket{le="1"}'] == values["quantd_inference_batch_size_count"] == 3


def test_batch_sizes_agree_with_what_the_answers_say(tmp_path):
    tensor = {"name": "ids", "datatype": "INT64", "shape": [1, 64], "data": [1] * 64}
    with Service(tmp_path, "--threads", "1") as service:
        url = f"http://{service.address}/v2/models/{service.upload(lookup_model(width=256, layers=8))}/infer"
        sizes = []

        def ask(_):
            with requests.Session() as http:
                http.trust_env = False
                answer = http.post(url, json={"inputs": [tensor], "parameters": {"binary_data_output": True}})
                return int(answer.headers["Quantd-Merged-Requests"])

        with ThreadPoolExecutor(16) as pool:
            until(lambda: sizes.extend(pool.map(ask, range(32))) or max(sizes) > 1)
        values = scrape(service)
    assert values["quantd_inference_batch_size_sum"] == len(sizes)
    assert values["quantd_inference_batch_size_count"] == pytest.approx(sum(1 / size for size in sizes))
    assert values['quantd_inference_batch_size_bucket{le="1"}'] == sizes.count(1)


def test_attempts_are_timed_by_how_they_end(tmp_path):
    def ended():
        values = scrape(service)
        outcomes = "succeeded", "failed", "unfinished"
        return [values[f'quantd_job_duration_seconds_count{{outcome="{outcome}"}}'] for outcome in outcomes]

    with Service(tmp_path) as service:
        service.finish(service.submit(dense_model()))
        until(lambda: ended() == [1, 0, 0])
        service.finish(service.submit(lookup_model(), npz(ids=[[500]] * 8), precision="int8"), "failed")
        until(lambda: ended() == [1, 1, 0])
        slow = submit_slow_job(service)
        service.freeze(slow)
        service.post(f"/jobs/{slow}/cancel")
        until(lambda: ended() == [1, 1, 1])
        values = scrape(service)
    assert values["quantd_job_wait_seconds_count"] == 3
    assert values['quantd_job_duration_seconds_sum{outcome="succeeded"}'] > 0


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
