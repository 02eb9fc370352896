"""`quantd quantize --server`, which must do what the local command does."""

import contextlib
import io
import json
import os
import pty
import shutil
import signal
import socket
import ssl
import subprocess
import tarfile
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

from relay import Relay
from service import PATIENCE_S, Service, dense_inputs, dense_model, digest, lookup_model
from support import QUANTD, make_model, port, quantd

INPUTS = ["data.npz", "model.onnx"]
JOB = ["quantize", "model.onnx", "--calibration", "data.npz", "-o", "out.onnx"]
INT8 = [*JOB, "--config", '{"precision": "int8"}']
MAY_DIFFER = ("latency", "warning: the result is slower", "quantd: the job is")


@pytest.fixture(autouse=True)
def work(tmp_path, monkeypatch):
    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path / "work")
    monkeypatch.setenv("no_proxy", "*")
    monkeypatch.delenv("QUANTD_TOKEN", raising=False)
    onnx.save(dense_model(), "model.onnx")
    np.savez("data.npz", x=dense_inputs())


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    with Service(tmp_path_factory.mktemp("service")) as running:
        yield running


@pytest.fixture
def idle_service(tmp_path):
    """Its jobs stay queued."""
    with Service(tmp_path, "--workers", "0") as running:
        yield running


def at(service):
    return ["--server", f"http://{service.address}/"]


def files():
    return {str(path): path.read_bytes() for path in sorted(Path().rglob("*")) if path.is_file()}


def run_both_ways(service, *arguments, status=0):
    """Asserts the same files, summary and messages. Gives the local report and the remote one."""
    inputs = files()
    outcomes, reports = [], []
    for place in [], at(service):
        done = quantd(*arguments, "--report", "report.json", *place, status=status)
        made = {name: contents for name, contents in files().items() if inputs.get(name) != contents}
        for name in made:
            os.remove(name)
        reports.append(json.loads(made.pop("report.json", "null")))
        lines = (done.stdout + done.stderr).splitlines()
        outcomes.append((made, [line for line in lines if not line.startswith(MAY_DIFFER)]))
    assert outcomes[0] == outcomes[1]
    assert ("out.onnx" in made) == (status != 1)
    return reports


def without_timings(report):
    return {key: value for key, value in report.items() if key not in ("latency_ms", "measured_on", "warnings")}


def save_with_data(model, **options):
    onnx.save(model, "model.onnx", save_as_external_data=True, size_threshold=0, **options)


@contextlib.contextmanager
def waiting_client(service):
    """Gives the process, and the id of its job."""
    with subprocess.Popen(
        [QUANTD, *INT8, *at(service)], stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as client:
        try:
            yield client, client.stderr.readline().strip().rpartition("/jobs/")[2]
        finally:
            client.kill()


def test_the_result_and_the_report_are_those_of_the_local_command(service):
    np.savez("judge.npz", x=dense_inputs(seed=5))
    local, remote = run_both_ways(service, *INT8, "--validation", "judge.npz")
    assert without_timings(local) == without_timings(remote)


def test_a_missed_budget_is_status_3_with_the_files(service):
    config = {"precision": "int8", "budget": {"min_sqnr_db": 150.25}}
    _, report = run_both_ways(service, *JOB, "--config", json.dumps(config), status=3)
    assert report["budget"]["met"] is False


def test_a_refused_job_and_a_failed_one_are_status_1(service):
    run_both_ways(service, *JOB, "--config", '{"precison": "int8"}', status=1)
    onnx.save(lookup_model(), "model.onnx")
    np.savez("data.npz", ids=np.arange(97, 101).reshape(4, 1))
    run_both_ways(service, *INT8, status=1)
    assert service.get("/jobs").json()["items"][0]["state"] == "failed"


def branching_model():
    """It has weights in bodies, a tensor in an attribute, and metadata."""
    random = np.random.default_rng(4)
    branches = {
        name: helper.make_graph(
            [helper.make_node("MatMul", ["h", f"{name}_w"], [f"{name}_y"])],
            name,
            [],
            [port(f"{name}_y", "float32", ["batch", 64])],
            [numpy_helper.from_array(random.standard_normal((64, 64), np.float32), f"{name}_w")],
        )
        for name in ("then_branch", "else_branch")
    }
    nodes = [
        helper.make_node("Shape", ["x"], ["shape"]),
        helper.make_node("ConstantOfShape", ["shape"], ["twos"], value=numpy_helper.from_array(np.float32([2]))),
        helper.make_node("MatMul", ["x", "w"], ["product"]),
        helper.make_node("Add", ["product", "twos"], ["h"]),
        helper.make_node("If", ["choice"], ["y"], **branches),
    ]
    inputs = {"x": ("float32", ["batch", 64]), "choice": ("bool", [])}
    weights = {"w": random.standard_normal((64, 64), np.float32)}
    model = make_model(nodes, inputs, {"y": ("float32", ["batch", 64])}, weights)
    helper.set_model_props(model, {"owner": "tests"})
    return model


def test_external_data_travels_both_ways(service):
    save_with_data(branching_model(), all_tensors_to_one_file=False)
    run_both_ways(service, "quantize", "model.onnx", "-o", "out.onnx", "--config", '{"external_data": "always"}')
    job = service.get("/jobs").json()["items"][0]
    assert service.get(f"/jobs/{job['id']}/model").headers["Content-Type"] == "application/x-tar"


def test_a_source_goes_up_as_a_tar_that_others_can_read(service):
    os.mkdir("weights")
    location = "weights/" + "w" * 200
    save_with_data(dense_model(), location=location)
    _, report = run_both_ways(service, *INT8)
    source = service.get("/jobs").json()["items"][0]["inputs"]["model"]
    assert source in json.dumps(report)
    Path("model.tar").write_bytes(service.get(f"/models/{source}/file").content)
    with tarfile.open("model.tar") as tar:
        members = {member.name: tar.extractfile(member).read() for member in tar}
    assert members == {name: files()[name] for name in (location, "model.onnx")}
    run_both_ways(service, "quantize", "model.tar", "-o", "out.onnx")


@pytest.mark.parametrize("data", ["weights.bin", "out.onnx", "out.onnx.data"])
def test_no_output_replaces_the_data_of_the_source(service, data):
    save_with_data(dense_model(), location=data)
    before = files()
    for place in [], at(service):
        assert f"writing {data} would replace it" in quantd(*JOB, "--report", "weights.bin", *place, status=1).stderr
    assert "would replace it" in quantd("run", "model.onnx", "--inputs", "data.npz", "-o", data, status=1).stderr
    assert files() == before


def test_only_what_the_service_lacks_is_uploaded(service):
    onnx.save(dense_model(seed=7), "model.onnx")
    np.savez("data.npz", x=dense_inputs(seed=7))
    for posts in ["POST /models", "POST /datasets", "POST /quantize"], ["POST /quantize"]:
        with Relay(service) as relay:
            quantd(*INT8, "--server", relay.url)
        assert [request for request in relay.requests if request.startswith("POST")] == posts


def test_a_terminal_gets_the_bar(service):
    ours, theirs = pty.openpty()
    with subprocess.Popen([QUANTD, *INT8, *at(service)], stdout=subprocess.DEVNULL, stderr=theirs) as client:
        os.close(theirs)
        shown = io.BytesIO()
        with contextlib.suppress(OSError):
            while shown.write(os.read(ours, 4096)):
                pass
    os.close(ours)
    assert client.returncode == 0
    assert b"\rverify   [" + b"#" * 30 + b"] 100%\rdownload [" in shown.getvalue().replace(b"\r\x1b[K", b"")


def lose_answer(request):
    request.ask_service()
    request.hang_up()


def cut_short(request):
    status, body = request.ask_service()
    request.answer(status, body[: len(body) // 2], {"Content-Length": len(body)})
    request.hang_up()


def test_refusals_and_lost_answers_make_one_job_and_a_whole_result(service):
    onnx.save(dense_model(seed=8), "model.onnx")
    before = service.ids("/jobs")
    faults = {
        "/models": [lambda request: request.answer(503)],
        "/quantize": [lambda request: request.answer(429, headers={"Retry-After": "0"}), lose_answer, cut_short],
        "/events": [cut_short, lambda request: request.answer(200, b": keep-alive\n\n")],
        "/report": [lambda request: request.answer(502, b"<html>")],
        "/file": [cut_short],
    }
    with Relay(service, faults) as relay:
        assert "answered 429 (trying again" in quantd(*INT8, "--server", relay.url).stderr
    assert not any(faults.values())
    (job_id,) = set(service.ids("/jobs")) - set(before)
    assert digest(files()["out.onnx"]) == service.job(job_id)["result"]["model"]
    assert list(files()) == [*INPUTS, "out.onnx"]


@pytest.mark.parametrize(("status", "code"), [(404, "not_found"), (500, "damaged")])
def test_inputs_that_the_service_has_lost_are_sent_again(service, status, code):
    problem = json.dumps({"code": code, "detail": "of the model"}).encode()
    with Relay(service, {"/quantize": [lambda request: request.answer(status, problem)]}) as relay:
        quantd(*INT8, "--server", relay.url)
    again = relay.requests[relay.requests.index("POST /quantize") + 1 :]
    assert again[:3] == ["POST /models", "POST /datasets", "POST /quantize"]


def damage(request):
    status, body = request.ask_service()
    request.answer(status, body[:-1] + bytes([body[-1] ^ 1]))


@pytest.mark.parametrize(
    ("path", "fault", "cause"),
    [
        ("/file", damage, "the download is damaged"),
        ("", lambda request: request.answer(404, b"<html>"), "not as quantd does"),
        ("", lambda request: request.answer(200, b"<html>"), "the answer"),
        ("", lambda request: request.answer(200, b"{}"), "model.onnx changed on its way"),
        ("", lambda request: request.answer(308, headers={"Location": "/elsewhere"}), "redirect"),
        ("/events", lambda request: request.answer(200, b"data: {}\n\n"), "not a job"),
    ],
)
def test_a_wrong_answer_replaces_nothing(service, path, fault, cause):
    Path("out.onnx").write_bytes(b"earlier")
    before = files()
    with Relay(service, {path: [fault]}) as relay:
        assert cause in quantd(*INT8, "--report", "r.json", "--server", relay.url, status=1).stderr
    assert files() == before


def test_it_gives_up_on_a_service_that_stays_away():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{closed.getsockname()[1]}"
        said = quantd(*INT8, "--server", url, "--retry-for", "200ms", status=1).stderr
    assert f"gave up after 200ms (--retry-for): {url}: " in said


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_it_rides_out_a_restart(idle_service, number):
    with waiting_client(idle_service) as (client, job_id):
        idle_service.stop(number)
        assert "trying again" in client.stderr.readline()
        idle_service.start("--listen", idle_service.address)
        assert client.wait(PATIENCE_S) == 0
    assert idle_service.ids("/jobs") == [job_id]
    assert digest(files()["out.onnx"]) == idle_service.job(job_id)["result"]["model"]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_cancels_the_job(idle_service, number):
    # A test run in the background of a script would hand on SIGINT ignored.
    before = signal.signal(number, signal.default_int_handler)
    with waiting_client(idle_service) as (client, job_id):
        signal.signal(number, before)
        client.send_signal(number)
        assert client.wait(PATIENCE_S) == -number
        assert "the job is cancelled" in client.stderr.read()
    assert idle_service.job(job_id)["state"] == "cancelled"
    assert list(files()) == INPUTS


def test_a_job_that_another_cancels_is_a_failure(idle_service):
    with waiting_client(idle_service) as (client, job_id):
        idle_service.post(f"/jobs/{job_id}/cancel")
        assert client.wait(PATIENCE_S) == 1
        assert "cancelled on the service" in client.stderr.read()


def test_a_token_comes_from_a_file_or_the_environment_and_is_never_shown(tmp_path):
    secret = "s3cret-0123456789abcdef"
    Path("tokens").write_text(f"# for CI\n\n  {secret}\r\nanother-0123456789abcdef\n", encoding="utf-8-sig")
    Path("empty").write_text("# none\n")
    with Service(tmp_path, "--token-file", Path("tokens").resolve()) as service:
        command = [*INT8, *at(service)]
        assert "needs a token" in quantd(*command, status=1).stderr
        assert "has no token" in quantd(*command, "--token-file", "empty", status=1).stderr
        for wrong, cause in (f"{secret}x", "does not accept the token"), (f"{secret}\nx", "line break"):
            said = quantd(*command, env={"QUANTD_TOKEN": wrong}, status=1).stderr
            assert cause in said
            assert secret not in said
        quantd(*command, env={"QUANTD_TOKEN": secret + "\n"})
        quantd(*command, "--token-file", "tokens", env={"QUANTD_TOKEN": "overridden"})


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl")
def test_https_needs_a_certificate_that_is_trusted(service):
    make = "req -x509 -newkey ed25519 -nodes -keyout key.pem -out cert.pem -subj /CN=test"
    subprocess.run(
        ["openssl", *make.split(), "-addext", "subjectAltName=IP:127.0.0.1"], check=True, capture_output=True
    )
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain("cert.pem", "key.pem")
    with Relay(service, tls=tls) as relay:
        assert "certificate" in quantd(*INT8, "--server", relay.url, status=1).stderr
        assert not relay.requests
        quantd(*INT8, "--server", relay.url, "--ca-file", "cert.pem")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--server", "http://{}", "--threads", "2"], "--threads has no effect"),
        (["--server", "http://{}", "--device", "cpu"], "the config's 'device'"),
        (["--server", "{}"], "must start with http://"),
        (["--server", "http://user:s3cret@{}"], "--token-file"),
        (["--server", "http://{}", "--token=s3cret"], "unknown option --token"),
        (["--token-file", "tokens"], "need --server"),
        (["--retry-for", "0"], "need --server"),
    ],
)
def test_options_that_make_no_sense_are_wrong_usage(service, options, cause):
    said = quantd(*JOB, *[option.format(service.address) for option in options], status=2).stderr
    assert cause in said
    assert "s3cret" not in said
