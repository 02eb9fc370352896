"""Starting the service, tokens, HTTP's own rules, and the API description."""

import re
import signal

import pytest
from openapi_spec_validator import validate

from service import OPENAPI, Service, assert_problem, dense_model, follow, until
from support import ROOT, quantd

OPERATIONS = {
    (method.upper(), path): operation
    for path, item in OPENAPI["paths"].items()
    for method, operation in item.items()
    if method != "parameters"
}
PUBLIC = {"/healthz", "/readyz", "/v2/health/live", "/v2/health/ready", "/", "/console/{file}"}


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    with Service(tmp_path_factory.mktemp("access")) as started:
        yield started


@pytest.fixture
def token_file(tmp_path):
    path = tmp_path / "tokens"
    path.write_bytes(b"\xef\xbb\xbffirst-secret\r\n\r\n# a comment\r\n  second-secret")
    return path


def refused(tmp_path, *options, status, env=None):
    return quantd("serve", "--data", tmp_path / "data", *options, status=status, env=env).stderr


def test_the_description_is_valid_and_is_served(service):
    validate(OPENAPI)
    assert service.get("/openapi.yaml").content == (ROOT / "api" / "openapi.yaml").read_bytes()
    assert OPENAPI["info"]["version"] == service.get("/v2").json()["version"]


def test_the_description_has_exactly_the_routes_and_their_query_keys():
    routes = re.findall(r'\{"([A-Z]+)", "(/[^"]*)",([^}]*)\}', (ROOT / "api" / "routes.c").read_text())
    assert {(method, path) for method, path, _ in routes} == set(OPERATIONS)
    for method, path, rest in routes:
        parameters = [follow(parameter) for parameter in OPERATIONS[method, path].get("parameters", [])]
        described = ", ".join(parameter["name"] for parameter in parameters if parameter["in"] == "query")
        assert "".join(re.findall(r'\.query_keys = "(.*?)"', rest)) == described, path


def test_the_description_and_the_manual_have_every_error_code():
    codes = re.findall(r'X\(QD_\w+, "(\w+)"\)', (ROOT / "src" / "base" / "error.h").read_text())
    assert sorted(OPENAPI["components"]["schemas"]["Code"]["examples"]) == sorted(codes)
    manual = (ROOT / "docs" / "api.md").read_text()
    assert [code for code in codes if f"`{code}`" not in manual] == []


def test_every_route_refuses_an_unknown_query_key(service):
    for method, path in OPERATIONS:
        assert "'colour'" in service.request(method, re.sub(r"\{\w+\}", "1", path) + "?colour=red", 400).text
    assert_problem(service.get("/jobs?tag=a&tag=b", 400), "invalid_request", "twice")
    assert_problem(service.get("/jobs?tag", 400), "invalid_request", "needs a value")


def test_unknown_routes_and_methods(service):
    for path in "/console", "/jobs/1/nothing", "/jobs//model", "/%ff":
        assert_problem(service.get(path, 404), "not_found", "no route")
    assert "no route" in service.get("/v2/repository/index", 404).json()["error"]
    response = service.post("/names/net", 405)
    assert_problem(response, "method_not_allowed", "POST")
    assert response.headers["Allow"] == "GET, PUT, DELETE"


@pytest.mark.parametrize(
    ("head", "status"),
    [
        ("POST /models HTTP/1.1\r\nContent-Length: 5\r\nExpect: 100-continue", 100),
        ("POST /models?x=1 HTTP/1.1\r\nContent-Length: 5\r\nExpect: 100-continue", 400),
        ("POST /quantize HTTP/1.1\r\nContent-Length: 2000000\r\nExpect: 100-continue", 413),
        ("POST /v2/models/m/infer HTTP/1.1\r\nContent-Length: 99999999999", 413),
        ("POST /models HTTP/1.1\r\nTransfer-Encoding: gzip", 400),
    ],
)
def test_what_the_headers_decide_is_answered_before_the_body(service, head, status):
    with service.connect() as connection:
        connection.sendall(f"{head}\r\nHost: x\r\n\r\n".encode())
        assert connection.recv(4096).startswith(f"HTTP/1.1 {status} ".encode())


def test_a_body_of_unknown_length_is_bounded_too(service):
    assert_problem(service.post("/quantize", 413, data=(b" " * 65536 for _ in range(40))), "too_large")


def test_tokens_guard_all_but_the_probes_and_the_console(tmp_path, token_file):
    with Service(tmp_path, "--token-file", token_file) as service:
        for method, path in [*OPERATIONS, ("GET", "/absent")]:
            response = service.request(method, re.sub(r"\{\w+\}", "main.js", path), 200 if path in PUBLIC else 401)
            assert response.ok or response.headers["WWW-Authenticate"] == "Bearer"
        for wrong in "Bearer ", "Bearer first", "Bearer first-secret2", "Basic first-secret", "Bearer # a comment":
            assert_problem(service.get("/jobs", 401, headers={"Authorization": wrong}), "unauthorized")
        assert_problem(service.post("/models", 401, data=bytes(20 << 20)), "unauthorized")
        assert service.files() == []

        for right in "Bearer first-secret", "bearer second-secret":
            service.get("/jobs", headers={"Authorization": right})
        assert not re.search("(first|second)-secret", service.log())


@pytest.mark.parametrize("content", [None, "", "# none yet\n", "a secret\n"])
def test_an_unusable_token_file_stops_the_start(tmp_path, content):
    path = tmp_path / "tokens"
    if content is not None:
        path.write_text(content)
    message = refused(tmp_path, "--listen", "127.0.0.1:0", "--token-file", path, status=1)
    assert str(path) in message
    assert "secret" not in message


@pytest.mark.parametrize("address", ["0.0.0.0:0", ":0", "[::]:0"])
def test_an_address_that_is_not_loopback_needs_a_choice(tmp_path, address):
    assert "--no-auth" in refused(tmp_path, "--listen", address, status=2)
    assert "--token-file" in refused(tmp_path, status=2, env={"QUANTD_LISTEN": address})
    assert not (tmp_path / "data").exists()


def test_either_choice_lets_such_an_address_pass(tmp_path, token_file):
    # A data folder that cannot be made ends the start after the address has passed, and before anything listens.
    (tmp_path / "data").touch()
    for choice in {"QUANTD_NO_AUTH": "1"}, {"QUANTD_TOKEN_FILE": str(token_file)}:
        assert "folder" in refused(tmp_path, "--listen", "0.0.0.0:0", status=1, env=choice)
    assert "contradict" in refused(tmp_path, "--no-auth", "--token-file", token_file, status=2)


def test_wrong_and_unbuilt_options_are_refused_by_name(tmp_path):
    for option, value in ("--listen", "8080"), ("--listen", "127.0.0.1:70000"), ("--workers", "-1"), ("--colour", "1"):
        assert option in refused(tmp_path, option, value, status=2)
    assert "cannot compute on cuda" in refused(tmp_path, "--device", "cuda", status=1)
    assert "--blobs needs --database" in refused(tmp_path, status=2, env={"QUANTD_BLOBS": "s3://bucket"})


def test_a_port_or_a_data_folder_that_is_taken_stops_the_start(tmp_path, service):
    assert "in use" in refused(tmp_path, "--listen", service.address, status=1)
    assert "another quantd" in refused(service.data.parent, "--listen", "127.0.0.1:0", status=1)


def test_health_says_whether_the_service_answers(tmp_path, token_file):
    with Service(tmp_path, "--listen", "localhost:0", "--token-file", token_file) as service:
        quantd("health", "--listen", service.address)
        quantd("health", env={"QUANTD_LISTEN": f"0.0.0.0:{service.port}"})
    assert service.address in quantd("health", "--listen", service.address, status=1).stderr


def test_a_stop_finishes_the_requests_in_progress_and_takes_no_more(tmp_path):
    model = dense_model().SerializeToString()
    with Service(tmp_path) as service, service.connect() as connection:
        connection.sendall(f"POST /models HTTP/1.1\r\nHost: x\r\nContent-Length: {len(model)}\r\n\r\n".encode())
        until(service.files)
        service.process.send_signal(signal.SIGTERM)
        until(lambda: service.http.get(f"http://{service.address}/readyz").status_code == 503)
        assert_problem(service.get("/jobs", 503), "unavailable", "stopping")
        connection.sendall(model)
        assert connection.recv(4096).startswith(b"HTTP/1.1 201 ")
        service.process.communicate()
        assert service.process.returncode == 0
