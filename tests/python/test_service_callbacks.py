"""`callback_url`: what is sent, how it is signed, and that it arrives."""

import contextlib
import re
import signal
import sqlite3
from pathlib import Path

import pytest

from cluster import Cluster
from places import Place, answering, hanging, redirecting, serving
from service import PATIENCE_S, assert_problem, dense_model, digest, submit_slow_job, until
from support import ROOT, needs_services, quantd

MODEL = dense_model().SerializeToString()
IDLE = "--workers", "0"


def load_documented_verifier():
    names = {}
    exec(re.search(r"```python\n(.*?)```", (ROOT / "docs/uris.md").read_text(), re.S)[1], names)
    return names["is_genuine"]


is_genuine = load_documented_verifier()


@pytest.fixture
def web():
    with Place() as place:
        yield place


def cancelled(service, url):
    """The quickest way to a callback."""
    return service.post(f"/jobs/{service.submit(MODEL, callback_url=url)}/cancel").json()


def sql(service, script):
    with contextlib.closing(sqlite3.connect(service.data / "records.db", isolation_level=None)) as database:
        return [database.execute(statement).fetchall() for statement in script.split(";")][-1]


def await_empty_outbox(service):
    until(lambda: not sql(service, "SELECT job FROM outbox"))


def own_secret(service):
    return service.get("/callback-secret").json()["secret"].encode()


def test_the_ended_job_is_posted_and_signed_with_the_stores_secret(tmp_path, web):
    with serving(tmp_path, web.url) as service:
        job = service.finish(service.submit(MODEL, callback_url=f"{web.url}/hook?token=hush", output_uri=web.url))
        [call] = web.requests("/hook", 1)
        assert [seen.target for seen in web.seen] == ["/model.onnx", "/report.json", "/hook?token=hush"]
        assert (call.method, call.headers["Content-Type"], call.json()) == ("POST", "application/json", job)
        secret = own_secret(service)
        assert is_genuine(secret, call.headers, call.body)
        assert not is_genuine(secret, call.headers, call.body + b" ")
        assert not is_genuine(secret, {}, call.body)
        await_empty_outbox(service)
        assert "GET /callback-secret" in service.log()
        assert not re.search(f"hush|{secret.decode()}", service.log() + call.body.decode())
    with serving(tmp_path, web.url) as service:
        assert own_secret(service) == secret
    (tmp_path / "other").mkdir()
    with serving(tmp_path / "other", web.url) as service:
        assert own_secret(service) != secret


def test_a_secret_file_is_checked_used_and_read_again(tmp_path, web):
    file = tmp_path / "secret"
    flags = "--callback-secret-file", file
    assert "--callback-secret-file" in quantd("serve", "--data", tmp_path / "data", *flags, status=1).stderr
    file.write_text("\n")
    assert "empty" in quantd("serve", "--data", tmp_path / "data", *flags, status=1).stderr
    file.write_text("at the start")
    with serving(tmp_path, web.url, options=[*IDLE, *flags]) as service:
        for secret in "first", "second":
            file.write_text(f"{secret}\n")
            cancelled(service, f"{web.url}/{secret}")
            [call] = web.requests(f"/{secret}", 1)
            assert is_genuine(secret.encode(), call.headers, call.body)
        assert_problem(service.get("/callback-secret", 404), "not_found", "--callback-secret-file")


def test_a_cancel_and_lost_workers_each_call_back_once(tmp_path, web):
    with serving(tmp_path, web.url, options=IDLE) as service:
        job = cancelled(service, f"{web.url}/cancelled")
        await_empty_outbox(service)
        service.post(f"/jobs/{job['id']}/cancel")
        lost = service.submit(MODEL, callback_url=f"{web.url}/lost")
        sql(service, f"UPDATE jobs SET state = 'running', attempts = 3, claims = 3 WHERE id = '{lost}'")
        failed = service.finish(lost, "failed")
        assert failed["error"]["code"] == "worker_crashed"
        await_empty_outbox(service)
        assert [seen.json() for seen in web.seen] == [job, failed]


def test_a_failed_callback_is_tried_again_after_longer_and_longer_pauses(tmp_path, web):
    with serving(tmp_path, web.url, options=IDLE) as service:
        web.scripts["/hook"] = [answering(404), answering(503)]
        job = cancelled(service, f"{web.url}/hook")
        await_empty_outbox(service)
        assert [seen.json() for seen in web.seen] == [job] * 3
        assert re.findall(r"due again in (\w+)", service.log()) == ["1s", "2s"]


def test_a_callback_follows_no_redirect_out_and_is_given_up_in_the_end(tmp_path, web):
    with Place() as forbidden, serving(tmp_path, web.url, options=[*IDLE, "--callback-retry", "0"]) as service:
        web.scripts["/hook"] = [redirecting(f"{forbidden.url}/?hush", 307)]
        job = cancelled(service, f"{web.url}/hook")
        await_empty_outbox(service)
        assert re.search(f"job {job['id']}: callback given up.*--allow-uri", service.log())
        assert forbidden.seen == [] and "hush" not in service.log()


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM])
def test_a_callback_outlasts_the_service_and_its_job(tmp_path, web, number):
    web.scripts["/hook"] = [hanging]
    with serving(tmp_path, web.url) as service:
        job = service.finish(service.submit(MODEL, callback_url=f"{web.url}/hook"))
        web.requests("/hook", 1)
        service.finish(service.submit(MODEL))  # The receiver holds up no job.
        service.delete(f"/jobs/{job['id']}")
        service.stop(number)
    with serving(tmp_path, web.url) as service:
        call = web.requests("/hook", 2)[1]
        assert call.json() == job and is_genuine(own_secret(service), call.headers, call.body)


def test_a_slow_receiver_holds_up_only_its_own(tmp_path, web):
    count = 70  # More than can be under way at all.
    with Place() as slow, serving(tmp_path, web.url, slow.url, options=IDLE) as service:
        slow.scripts["/hook"] = [hanging] * count
        body = {"model": service.upload(dense_model()), "config": {"callback_url": f"{slow.url}/hook"}}
        jobs = [service.post("/quantize", 202, json=body).json()["id"] for _ in range(count)]
        for job in jobs:
            service.post(f"/jobs/{job}/cancel")
        cancelled(service, f"{web.url}/hook")
        web.requests("/hook", 1)
        assert len(slow.requests("/hook", 8)) == 8
        slow.released.set()
        await_empty_outbox(service)
        assert sorted(seen.json()["id"] for seen in slow.seen) == sorted(jobs)


def test_a_jobs_process_holds_no_connection_of_the_service(tmp_path, web):
    web.scripts["/hook"] = [hanging]
    with serving(tmp_path, web.url) as service:
        cancelled(service, f"{web.url}/hook")
        web.requests("/hook", 1)
        pid = service.freeze(submit_slow_job(service))
        held = [str(link.readlink()) for link in Path(f"/proc/{pid}/fd").iterdir() if int(link.name) > 3]
        assert [name for name in held if name.startswith("socket:")] == []


@needs_services
def test_instances_share_the_callbacks_and_the_secret(tmp_path, web, postgres_server, s3_server):
    with Cluster(tmp_path, postgres_server, s3_server) as cluster:
        cluster.env |= {"QUANTD_ALLOW_URI": web.url}
        first, second, _ = cluster.front_end(), cluster.front_end(), cluster.worker()
        web.files["/m.onnx"] = MODEL
        config = {"callback_url": f"{web.url}/hook", "output_uri": f"{web.url}/out"}
        body = {"model": {"uri": f"{web.url}/m.onnx"}, "config": config}
        jobs = [first.post("/quantize", 202, json=body).json()["id"] for _ in range(6)]
        for job in jobs[3:]:
            second.http.post(f"{second.url}/jobs/{job}/cancel")
        ended = [second.get(f"/jobs/{job}?wait={PATIENCE_S}").json() for job in jobs]
        until(lambda: not cluster.sql("SELECT job FROM outbox"))
        calls = web.requests("/hook")
        assert sorted((call.json() for call in calls), key=lambda job: jobs.index(job["id"])) == ended
        assert all(is_genuine(own_secret(second), call.headers, call.body) for call in calls)
        assert digest(web.files["/out/model.onnx"]) == ended[0]["result"]["model"]


def test_a_store_from_before_the_outbox_gains_one(tmp_path, web):
    ids = {name: digest(name.encode()) for name in ("source", "data", "result", "done", "running", "queued")}
    script = Path(__file__).with_name("format_1.sql").read_text().format(**ids, model_bytes=1, data_bytes=1)
    (tmp_path / "data").mkdir()
    with contextlib.closing(sqlite3.connect(tmp_path / "data/records.db")) as database:
        database.executescript(script)
    with serving(tmp_path, web.url, options=IDLE) as service:
        service.post(f"/jobs/{ids['queued']}/cancel")
        job = cancelled(service, web.url)
        await_empty_outbox(service)
        assert [seen.json() for seen in web.seen] == [job]
