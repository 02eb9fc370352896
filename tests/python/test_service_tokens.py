"""Changing the tokens of a running service, keeping them out of its words, and doing without them."""

import base64
import os
import signal
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import quote

import pytest
import requests

from service import Service, assert_problem, dense_model, submit_slow_job, until
from wire import answer, head


def bearer(token):
    return {"Authorization": f"Bearer {token}"}


def hang_up(service, outcome):
    before = service.log().count(outcome)
    service.process.send_signal(signal.SIGHUP)
    until(lambda: service.log().count(outcome) > before)


@pytest.fixture
def tokens(tmp_path):
    path = tmp_path / "tokens"
    path.write_text("old-secret\n")
    return path


def test_sighup_takes_new_tokens_but_not_a_bad_file(tmp_path, tokens):
    with Service(tmp_path, "--token-file", tokens) as service:
        tokens.write_text("new-secret\n")
        service.get("/jobs", 401, headers=bearer("new-secret"))
        hang_up(service, "tokens reloaded: 1 in force")
        service.get("/jobs", 401, headers=bearer("old-secret"))

        for content, cause in ("", "no token"), ("old-secret\nbad secret\n", "a space"), (None, "cannot open"):
            tokens.unlink() if content is None else tokens.write_text(content)
            hang_up(service, cause)
            service.get("/jobs", headers=bearer("new-secret"))
            service.get("/jobs", 401, headers=bearer("old-secret"))
        assert service.log().count("the old tokens stay in force") == 3
        assert "secret" not in service.log()


def test_a_token_that_stays_is_never_refused_while_others_change(tmp_path, tokens):
    with Service(tmp_path, "--token-file", tokens) as service, ThreadPoolExecutor(4) as pool:
        changing = True

        def ask():
            with requests.Session() as http:
                http.trust_env = False
                statuses = set()
                while changing or not statuses:
                    statuses.add(http.get(f"{service.url}/v2", headers=bearer("old-secret")).status_code)
                return statuses

        askers = [pool.submit(ask) for _ in range(4)]
        try:
            for others in range(20):
                tokens.write_text("".join(f"other-{i}\n" for i in range(others)) + "old-secret\n")
                hang_up(service, "tokens reloaded")
        finally:
            changing = False
        assert [asker.result() for asker in askers] == [{200}] * 4


def test_sighup_ends_no_job_and_no_stop(tmp_path):
    model = dense_model().SerializeToString()
    with Service(tmp_path) as service, service.connect() as upload:
        job = submit_slow_job(service)
        process = service.freeze(job)
        os.killpg(service.process.pid, signal.SIGHUP)
        os.kill(process, signal.SIGHUP)
        os.kill(process, signal.SIGCONT)
        until(lambda: "no tokens and no certificate" in service.log())
        assert service.finish(job)["attempts"] == 1

        upload.sendall(head("POST", "/models", Content_Length=len(model), Expect="100-continue"))
        assert upload.recv(4096).startswith(b"HTTP/1.1 100 ")
        service.process.send_signal(signal.SIGTERM)
        until(lambda: service.http.get(f"{service.url}/readyz").status_code == 503)
        service.process.send_signal(signal.SIGHUP)
        upload.sendall(model)
        assert answer(upload)[0] == 201
        until(lambda: service.process.send_signal(signal.SIGHUP) or service.process.poll() is not None)
        service.process.communicate()
        assert service.process.returncode == 0


@pytest.mark.parametrize("token", ["plain-s3cr3t", base64.b64encode(b"\xfb\xff\xbf and the rest.").decode()])
def test_a_token_in_a_url_is_neither_logged_nor_quoted(tmp_path, tokens, token):
    tokens.write_text(token)
    urls = "/{}", "/jobs/{}", "/v2/models/x{}x", "/jobs?{}", "/jobs?state={}", "/jobs?access_token={}", "/healthz?{}"
    with Service(tmp_path, "--token-file", tokens, "--log-level", "debug") as service:
        words = ""
        for url in urls:
            for spelling in token, quote(token, safe=""):
                for headers in {}, bearer(token) | {"X-Request-Id": token}:
                    response = service.http.get(service.url + url.format(spelling), headers=headers)
                    assert response.status_code in (400, 401, 404)
                    words += f"{response.headers} {response.text}"
    assert "******" in words
    assert "******" in service.log()
    assert token[-10:-2] not in words + service.log()


@pytest.fixture(scope="module")
def open_service(tmp_path_factory):
    with Service(tmp_path_factory.mktemp("open")) as started:
        yield started


LINK = {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Mode": "navigate", "Sec-Fetch-Dest": "document"}
OTHER_PAGES = [
    {"Origin": "https://other.example"},
    {"Origin": "null"},
    {"Origin": "http://localhost:3000", "Host": "localhost:8080"},
    {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Mode": "no-cors"},
    {"Sec-Fetch-Site": "same-site"},
    LINK | {"Sec-Fetch-Dest": "iframe"},
]
FOREIGN_HOSTS = ["other.example", "other.example:8080", "localhost.other.example", "127.0.0.1.other.example:80"]


def test_another_sites_page_is_refused_without_tokens(open_service):
    model = dense_model().SerializeToString()
    for headers in OTHER_PAGES:
        assert_problem(open_service.get("/jobs", 403, headers=headers), "forbidden", "another origin")
    for headers in *OTHER_PAGES, LINK:
        open_service.post("/models", 403, data=model, headers=headers)
    for host in FOREIGN_HOSTS:
        rebound = {"Host": host, "Origin": f"http://{host}", "Sec-Fetch-Site": "same-origin"}
        assert_problem(open_service.post("/models", 403, data=model, headers=rebound), "forbidden", host, "--no-auth")
    assert open_service.files() == []


def test_own_pages_links_and_forwarded_ports_pass(open_service):
    for host in "localhost:9", "LOCALHOST", "[::1]:80", "10.1.2.3:80", "quantd", "q.localhost", "host.docker.internal":
        open_service.get("/jobs", headers={"Host": host, "Origin": f"http://{host}"})
    for headers in {"Sec-Fetch-Site": "none"}, {"Sec-Fetch-Site": "same-origin"}, LINK:
        open_service.get("/jobs", headers=headers)


def test_no_auth_serves_any_name_but_no_other_page(tmp_path):
    with Service(tmp_path, "--no-auth") as service:
        public = {"Origin": "https://quantd.example"}
        service.get("/jobs", headers={"Host": "quantd.ml.svc.cluster.local:8080"})
        service.get("/jobs", headers=public | {"Host": "quantd.example"})
        service.get("/jobs", headers=public | {"X-Forwarded-Host": "quantd.example"})
        service.get("/jobs", headers=public | {"Sec-Fetch-Site": "same-origin"})
        service.get("/jobs", 403, headers=public)


def test_a_token_passes_from_anywhere(tmp_path, tokens):
    with Service(tmp_path, "--token-file", tokens) as service:
        service.get("/jobs", headers=bearer("old-secret") | OTHER_PAGES[0] | {"Host": FOREIGN_HOSTS[0]})
