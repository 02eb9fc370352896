"""What the front end refuses: large bodies, too many connections, slow clients and deep JSON."""

import contextlib
import json
import resource
import subprocess

import numpy as np
import pytest

from service import Service, assert_problem, dense_inputs, dense_model, form, npz, until
from support import QUANTD, quantd
from wire import answer, chunk, drip, has_news, head, is_closed

MIB = 1 << 20
INFER = "/v2/models/dense/infer"
LENGTH = "Inference-Header-Content-Length"


def binary_request(samples):
    x = dense_inputs(samples)
    described = {"name": "x", "datatype": "FP32", "shape": x.shape, "parameters": {"binary_data_size": x.nbytes}}
    text = json.dumps({"inputs": [described], "parameters": {"binary_data_output": True}}).encode()
    return {"data": text + x.tobytes(), "headers": {LENGTH: str(len(text))}}


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    with Service(tmp_path_factory.mktemp("bodies"), "--max-upload", "4MiB", "--request-memory", "3MiB") as started:
        started.upload(dense_model(), "dense")
        yield started


@pytest.mark.parametrize("flag", ["--max-upload", "--request-memory", "--max-connections", "--client-timeout"])
def test_a_limit_of_nothing_is_refused(tmp_path, flag):
    assert f"{flag} must be more than 0" in quantd("serve", "--data", tmp_path, flag, "0", status=2).stderr


@pytest.mark.parametrize("path", ["/models", "/datasets", "/quantize"])
def test_a_large_upload_is_refused_before_its_end(service, path):
    before = service.files()
    multipart = {"Content_Type": "multipart/form-data; boundary=b"}
    part = b"--b\r\nContent-Disposition: form-data; name=model\r\n\r\n"
    for start in [
        head("POST", path, Content_Length=4 * MIB + 1, **multipart),
        head("POST", path, Content_Length=4 * MIB + 1, Expect="100-continue", **multipart),
        head("POST", path, Transfer_Encoding="chunked", **multipart) + chunk(part.ljust(4 * MIB + 1)),
    ]:
        with service.connect() as connection:
            connection.sendall(start)
            status, headers, problem = answer(connection)
        assert (status, problem["code"], headers["Connection"]) == (413, "too_large", "close")
        assert "4MiB" in problem["detail"]
        assert service.files() == before


def test_a_client_that_writes_on_still_hears_why(service):
    for body in [
        {"data": bytes(40 * MIB)},
        {"data": (bytes(MIB) for _ in range(40))},
        {"data": bytes(40 * MIB), "headers": {"Expect": "100-continue"}},
    ]:
        assert_problem(service.post("/datasets", 413, **body), "too_large", "--max-upload")
    assert_problem(service.post("/quantize", 413, files=form(bytes(3 * MIB), bytes(3 * MIB))), "too_large")


def test_an_upload_of_just_the_limit_is_taken(service):
    overhead = len(npz(x=np.zeros(MIB, np.uint8))) - MIB
    dataset = npz(x=np.zeros(4 * MIB - overhead, np.uint8))
    assert len(dataset) == 4 * MIB
    service.post("/datasets", 201, data=dataset)
    service.post("/datasets", 200, data=iter([dataset]))


def test_bodies_share_their_memory(service):
    large = binary_request(8192)
    assert "--request-memory" in service.post(INFER, 413, **binary_request(13000)).json()["error"]
    with service.connect() as holder:
        # A length that is only declared holds nothing.
        holder.sendall(head("POST", INFER, Content_Length=3 * MIB, Expect="100-continue"))
        assert holder.recv(4096).startswith(b"HTTP/1.1 100 ")
        service.post(INFER, **large)
        holder.sendall(bytes(3 * MIB - 1))

        def is_full():
            with service.connect() as connection:
                connection.sendall(head("POST", INFER, Content_Length=MIB // 8, Expect="100-continue"))
                return connection.recv(4096).startswith(b"HTTP/1.1 503 ")

        until(is_full)
        for data in large["data"], iter([large["data"]]):
            refusal = service.post(INFER, 503, data=data, headers=large["headers"])
            assert "--request-memory" in refusal.json()["error"]
            assert refusal.headers["Retry-After"] == "1"
        service.post(INFER, **binary_request(1))
        service.upload(dense_model(seed=1))
    until(lambda: not is_full())
    service.post(INFER, **large)


def test_json_may_nest_only_so_deep(service):
    def nested(depth):
        return (
            '{"parameters": {"note": "[\\"' + "[" * 200 + '", "deep": ' + "[" * (depth - 2) + "]" * (depth - 2) + "}}"
        )

    assert "needs 'inputs'" in service.post(INFER, 400, data=nested(128)).json()["error"]
    assert "nests more than 128" in service.post(INFER, 400, data=nested(129)).json()["error"]
    assert_problem(service.post("/quantize", 400, data="[" * 500000), "invalid_request", "nests")
    deep_config = form(dense_model()) | {"config": (None, nested(129))}
    assert_problem(service.post("/quantize", 422, files=deep_config), "invalid_config", "nests")


def test_only_data_may_make_inference_json_large(service):
    x = {"name": "x", "datatype": "FP32", "shape": [4096, 64], "data": [0.25] * 4096 * 64}
    service.post(INFER, json={"inputs": [x], "parameters": {"binary_data_output": True}})
    assert "over 1 MiB" in service.post(INFER, 400, json={"inputs": [x | {"data": [{}] * 400000}]}).json()["error"]


def begin_upload(connection):
    """Keeps a connection in use."""
    connection.sendall(head("POST", "/models", Content_Length=MIB, Expect="100-continue"))
    assert connection.recv(4096).startswith(b"HTTP/1.1 100 ")


def test_one_connection_too_many_is_told_so_and_probes_get_through(tmp_path):
    with Service(tmp_path, "--max-connections", "2") as service, contextlib.ExitStack() as stack:
        busy = [stack.enter_context(service.connect()) for _ in range(2)]
        for connection in busy:
            begin_upload(connection)
        for _ in range(200):
            stack.enter_context(service.connect())
            with service.connect() as probe:
                probe.sendall(head("GET", "/healthz"))
                assert answer(probe)[0] == 200
        refusal = service.get("/jobs", 503)
        assert_problem(refusal, "unavailable", "all 2 connections", "--max-connections")
        assert (refusal.headers["Retry-After"], refusal.headers["Connection"]) == ("1", "close")
        service.post("/models", 503, data=bytes(8 * MIB))
        assert not any(map(has_news, busy))

        busy[0].close()
        until(lambda: service.http.get(f"{service.url}/jobs").ok)


def test_a_silent_connection_gives_way(tmp_path):
    with Service(tmp_path, "--max-connections", "1", "--client-timeout", "1h") as service, service.connect() as silent:
        until(lambda: service.http.get(f"{service.url}/jobs").ok)
        assert until(lambda: is_closed(silent))


def test_the_limit_on_open_files_is_raised_and_heeded(tmp_path):
    command = "ulimit -Sn 100 && ulimit -Hn 512 && exec $0 serve --listen 127.0.0.1:0 --max-connections 500 --data $1"
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(["sh", "-c", command, QUANTD, tmp_path / "data"], **pipes) as process:
        try:
            assert process.stdout.readline().startswith("listening")
            assert resource.prlimit(process.pid, resource.RLIMIT_NOFILE) == (512, 512)
        finally:
            process.terminate()
        assert "allows 128 connections, not 500" in process.communicate()[1]


def test_slow_clients_are_cut_off_but_not_those_that_wait(tmp_path):
    with Service(tmp_path, "--workers", "0") as service:
        dataset = service.post("/datasets", 201, data=npz(x=np.zeros(32 * MIB, np.uint8))).json()["id"]
        job = service.submit(dense_model())
    files = service.files()

    with Service(tmp_path, "--workers", "0", "--client-timeout", "1s") as service, contextlib.ExitStack() as stack:

        def begin(start):
            connection = stack.enter_context(service.connect())
            connection.sendall(start)
            return connection

        waiter = begin(head("GET", f"/jobs/{job}?wait=100"))
        begin(head("GET", f"/datasets/{dataset}/file"))  # Never read.
        stalled = begin(head("POST", "/models", Content_Length=MIB))

        in_headers = begin(b"GET /jobs HTTP/1.1\r\nX-Slow: ")
        drip(in_headers)
        assert is_closed(in_headers)
        # A fast start buys no time for later.
        in_body = begin(head("POST", "/models", Content_Length=9 * MIB) + bytes(8 * MIB))
        drip(in_body)
        status, _, problem = answer(in_body)
        assert (status, problem["code"]) == (408, "time_limit")
        assert "--client-timeout" in problem["detail"]
        in_body.close()

        until(lambda: is_closed(stalled))
        until(lambda: service.log().count("the client was too slow") >= 2)
        until(lambda: f"/datasets/{dataset}/file" in service.log())
        until(lambda: service.files() == files)
        assert not has_news(waiter)
        assert answer(begin(head("POST", f"/jobs/{job}/cancel")))[0] == 200
        assert answer(waiter)[2]["state"] == "cancelled"


def test_a_steady_upload_may_outlast_the_timeout(tmp_path):
    with Service(tmp_path, "--client-timeout", "2s") as service, service.connect() as steady:
        steady.sendall(head("POST", "/models", Transfer_Encoding="chunked"))
        # Opened later, so by the time that it is cut, the upload too has taken longer than the timeout.
        with service.connect() as silent:
            until(lambda: steady.sendall(chunk(bytes(8192))) or is_closed(silent))
        steady.sendall(chunk(b""))
        assert answer(steady)[2]["code"] == "invalid_model"
