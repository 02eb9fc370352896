"""Inputs by URI and `output_uri`. Every place, allowed or not, is a server or a folder of the test's own."""

import json
import shutil
import signal
import ssl
import time

import numpy as np
import onnx
import onnxruntime as ort
import pytest

from certificates import certify
from places import Place, answering, hanging, redirecting, serving
from s3 import READER_KEY_ID, aws_environment
from service import Service, assert_problem, dense_inputs, dense_model, digest, npz, until
from support import needs_services, quantd

MODEL = dense_model().SerializeToString()
DATASET = npz(x=dense_inputs())
SECRET = "?X-Amz-Signature=hush%2Fhush"


@pytest.fixture(scope="module")
def top(tmp_path_factory):
    """Of its folders, `in` is allowed and `in-private` is not."""
    folder = tmp_path_factory.mktemp("uris")
    for name in "in", "in-private":
        (folder / name).mkdir()
        (folder / name / "m.onnx").write_bytes(MODEL)
    (folder / "in" / "far").symlink_to(folder / "in-private")
    return folder


@pytest.fixture(scope="module")
def web():
    with Place() as place:
        yield place


@pytest.fixture(scope="module")
def forbidden():
    with Place() as place:
        place.files["/data/m.onnx"] = MODEL
        yield place


@pytest.fixture(scope="module")
def shared_service(top, web):
    options = "--max-upload", "200KB", "--output-retry", "500ms", "--log-level", "debug"
    with serving(top, f"{web.url}/data/", (top / "in").as_uri(), options=options) as started:
        yield started


@pytest.fixture
def service(shared_service, top, web, forbidden):
    web.seen.clear()
    web.scripts.clear()
    web.files = {"/data/m.onnx": MODEL, "/data/c.npz": DATASET, "/data-private/m.onnx": MODEL}
    yield shared_service
    assert forbidden.seen == []
    assert all(seen.target.startswith("/data/") for seen in web.seen)
    assert [path.name for path in (top / "in-private").iterdir()] == ["m.onnx"]
    assert "hush" not in shared_service.log() + shared_service.get("/jobs").text
    until(lambda: not list(shared_service.data.glob("scratch/*")))


def order(model, **config):
    return {"model": {"uri": model}, "config": config}


def run(service, body, state="succeeded", **options):
    return service.finish(service.post("/quantize", 202, json=body, **options).json()["id"], state)


def refuse(service, body, status, code, *words):
    response = service.post("/quantize", status, json=body)
    assert_problem(response, code, *words)
    assert "hush" not in response.text and "quoted" not in response.text


def outputs_of(model):
    return ort.InferenceSession(model).run(None, {"x": dense_inputs()})[0]


def test_nothing_is_allowed_by_default(tmp_path, top, forbidden):
    with Service(tmp_path) as service:
        model = service.upload(dense_model())
        for uri in f"{forbidden.url}/data/m.onnx", (top / "in/m.onnx").as_uri():
            refuse(service, order(uri), 403, "forbidden", "--allow-uri")
            for key in "output_uri", "callback_url":
                refuse(service, {"model": model, "config": {key: uri}}, 403, "forbidden", key, "--allow-uri")
        assert_problem(service.get("/callback-secret", 404), "not_found", "--allow-uri")
    assert forbidden.seen == []


@pytest.mark.parametrize("prefix", ["/data", "file://data", "s3://bucket/*", "http://127.0.0.1:1/?a", " "])
def test_a_wrong_prefix_stops_the_start(tmp_path, prefix):
    assert "--allow-uri" in quantd("serve", "--data", tmp_path, "--allow-uri", prefix, status=2).stderr


def test_inputs_are_fetched_in_normal_form_and_stored(service, web, top):
    (top / "in" / "held out.npz").write_bytes(DATASET)
    body = order(f"{web.url.upper()}/x/%2e%2e/%64ata/./m.onnx{SECRET}", precision="int8")
    body |= {"calibration": {"uri": f"{web.url}/data/c.npz"}, "validation": {"uri": (top / "in/held out.npz").as_uri()}}
    job = run(service, body)
    assert job["inputs"] == {"model": digest(MODEL), "calibration": digest(DATASET), "validation": digest(DATASET)}
    assert [seen.target for seen in web.seen] == [f"/data/m.onnx{SECRET}", "/data/c.npz"]
    assert service.get(f"/models/{digest(MODEL)}/file").content == MODEL


def test_other_places_are_refused_before_anything_is_fetched(service, web, forbidden, top):
    good = f"{web.url}/data/m.onnx"
    for uri in (
        f"{forbidden.url}/data/m.onnx{SECRET}",
        f"{web.url}/data-private/m.onnx",
        f"{web.url}/data/../data-private/m.onnx",
        f"{web.url}/data/..%2fdata-private/m.onnx",
        f"{web.url}@{forbidden.url.removeprefix('http://')}/data/m.onnx",
        good.replace("//", "//user:hush@"),
        (top / "in-private/m.onnx").as_uri(),
    ):
        refuse(service, order(good) | {"validation": {"uri": uri}}, 403, "forbidden", "validation", "--allow-uri")
        refuse(service, order(good, output_uri=uri), 403, "forbidden", "output_uri", "--allow-uri")
        refuse(service, order(good, callback_url=uri), 403, "forbidden", "callback_url", "--allow-uri")
    refuse(service, order((top / "in/far/m.onnx").as_uri()), 403, "forbidden", "links", "--allow-uri")
    refuse(service, order(good, output_uri=(top / "in/far/new").as_uri()), 403, "forbidden", "links")
    refuse(service, order(good, callback_url=(top / "in/hook").as_uri()), 422, "invalid_config", "https://")
    refuse(service, order(good, output_uri=1), 422, "invalid_config", "output_uri")
    refuse(service, order(good, precison="w8"), 422, "invalid_config", "precison")
    refuse(service, {"model": {"uri": good, "sha": "1"}}, 400, "invalid_request", "'model'")
    assert web.seen == []


def test_each_redirect_is_checked(service, web, forbidden, top):
    start = order(f"{web.url}/data/r")
    web.scripts = {"/data/r": [redirecting("a/b", 301)], "/data/a/b": [redirecting(f"../m.onnx{SECRET}", 307)]}
    assert run(service, start)["inputs"]["model"] == digest(MODEL)
    for location in f"{forbidden.url}/data/m.onnx{SECRET}", "/data-private/m.onnx", (top / "in/m.onnx").as_uri():
        web.scripts["/data/r"] = [redirecting(location)]
        refuse(service, start, 403, "forbidden", "redirects", "--allow-uri")
    web.scripts["/data/r"] = [redirecting("r")] * 7
    refuse(service, start, 422, "uri_failed", "more than 5")


def test_a_source_that_fails_is_a_4xx_and_stores_nothing(service, web, top):
    before = service.files()
    refuse(service, order(f"{web.url}/data/absent{SECRET}"), 422, "uri_failed", "model", "/data/absent", "404")
    refuse(service, order((top / "in/absent").as_uri()), 422, "uri_failed", "no such file")
    refuse(service, order((top / "in").as_uri()), 422, "uri_failed", "regular file")
    refuse(service, order(f"{web.url}/data/c.npz"), 422, "invalid_model")
    web.scripts["/data/r"] = [answering(503, **{"Retry-After": 2})] * 9
    refuse(service, order(f"{web.url}/data/r"), 422, "uri_failed", "gave up", "503")
    web.scripts["/data/r"] = [answering(403, bytes(2 << 20)), answering(200)]
    refuse(service, order(f"{web.url}/data/r"), 422, "uri_failed", "403")
    refuse(service, order(f"{web.url}/data/r"), 422, "invalid_model")
    assert service.files() == before


def test_inputs_together_are_held_to_max_upload(service, web, top):
    (top / "in/large").write_bytes(bytes(200_001 - len(MODEL)))
    web.scripts["/data/r"] = [
        answering(200, bytes(200_001), **{"Content-Length": length}) for length in (1 << 50, None)
    ]
    for uri in (top / "in/large").as_uri(), f"{web.url}/data/r", f"{web.url}/data/r":
        body = order(f"{web.url}/data/m.onnx") | {"calibration": {"uri": uri}}
        refuse(service, body, 413, "too_large", "calibration", "--max-upload")


def test_a_download_that_breaks_off_starts_again(service, web):
    web.scripts["/data/m.onnx"] = [answering(500), answering(200, MODEL[:999], **{"Content-Length": len(MODEL)})]
    assert run(service, order(f"{web.url}/data/m.onnx"))["inputs"]["model"] == digest(MODEL)


def test_a_repeated_key_fetches_nothing(service, web):
    key = {"Idempotency-Key": "by-uri"}
    job = run(service, order(f"{web.url}/data/m.onnx"), headers=key)
    assert run(service, order(f"{web.url}/data/m.onnx"), headers=key) == job
    other = service.post("/quantize", 422, json=order(f"{web.url}/data/m.onnx?version=2"), headers=key)
    assert_problem(other, "idempotency_key_reused")
    assert len(web.seen) == 1


def test_external_data_is_fetched_from_beside_the_model(service, web, top):
    folder = top / "in" / "split"
    folder.mkdir()
    onnx.save(dense_model(), folder / "net.onnx", save_as_external_data=True, all_tensors_to_one_file=False)
    web.files |= {f"/data/split/{path.name}": path.read_bytes() for path in folder.iterdir()}
    whole = run(service, order(f"{web.url}/data/m.onnx"))
    for uri in (folder / "net.onnx").as_uri(), f"{web.url}/data/split/net.onnx{SECRET}":
        assert run(service, order(uri))["result"] == whole["result"]
    assert web.seen[-1].target == f"/data/split/w2{SECRET}"

    (folder / "w2").unlink()
    refuse(service, order((folder / "net.onnx").as_uri()), 422, "uri_failed", "external data", "split/w2", "tar")
    (folder / "w2").symlink_to(top / "in-private/m.onnx")
    refuse(service, order((folder / "net.onnx").as_uri()), 403, "forbidden", "--allow-uri")


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs the openssl program")
def test_https_needs_a_certificate_that_is_trusted(tmp_path):
    certificate, key = certify(tmp_path, "leaf")
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    with Place(tls) as web:
        web.files["/m.onnx"] = MODEL
        with serving(tmp_path, web.url) as service:
            refuse(service, order(f"{web.url}/m.onnx"), 422, "uri_failed", "certificate")
        with serving(tmp_path, web.url, env={"SSL_CERT_FILE": str(certificate)}) as service:
            run(service, order(f"{web.url}/m.onnx"))


@pytest.mark.parametrize("external_data", ["never", "always"])
@pytest.mark.parametrize(
    ("ending", "model", "report"),
    [
        ("", "model.onnx", "report.json"),
        ("/", "model.onnx", "report.json"),
        ("/a%20b.onnx", "a b.onnx", "a b.report.json"),
    ],
)
def test_the_result_is_written_to_a_folder(service, top, tmp_path, external_data, ending, model, report):
    folder = top / "in" / tmp_path.name / "new"
    source = (top / "in/m.onnx").as_uri()
    job = run(service, order(source, output_uri=folder.as_uri() + ending, external_data=external_data))
    data = [f"{model}.data"] if external_data == "always" else []
    assert sorted(path.name for path in folder.iterdir()) == sorted([model, report, *data])
    assert json.loads((folder / report).read_text()) == service.get(f"/jobs/{job['id']}/report").json()
    assert data or digest((folder / model).read_bytes()) == job["result"]["model"]
    np.testing.assert_allclose(outputs_of(folder / model), outputs_of(MODEL), atol=5)


def test_puts_are_retried_and_end_before_the_job(service, web):
    web.released.clear()
    web.scripts = {
        "/data/out/model.onnx": [answering(503), redirecting("moved", 307)],
        "/data/out/report.json": [hanging],
    }
    body = order(f"{web.url}/data/m.onnx", output_uri=f"{web.url}/data/out{SECRET}")
    job = service.post("/quantize", 202, json=body).json()["id"]
    [report] = web.requests("/data/out/report.json", 1)
    assert service.job(job)["state"] == "running"
    web.released.set()
    assert digest(web.files["/data/out/moved"]) == service.finish(job)["result"]["model"]
    assert (report.method, report.target) == ("PUT", f"/data/out/report.json{SECRET}")
    assert b"hush" not in report.body


def test_a_failed_write_fails_the_job_and_keeps_the_result(service, web, forbidden):
    for script, code, words in (
        ([answering(503)] * 99, "uri_failed", "gave up"),
        ([answering(403)], "uri_failed", "403"),
        ([redirecting("elsewhere", 303)], "uri_failed", "303"),
        ([redirecting(f"{forbidden.url}/data/x", 307)], "forbidden", "--allow-uri"),
    ):
        web.scripts["/data/out/model.onnx"] = script
        body = order(f"{web.url}/data/m.onnx", output_uri=f"{web.url}/data/out{SECRET}", name="unmoved")
        job = run(service, body, "failed")
        assert (job["error"]["code"], job["attempts"]) == (code, 1)
        assert words in job["error"]["detail"] and "output_uri" in job["error"]["detail"]
        assert digest(service.get(f"/jobs/{job['id']}/model").content) == job["result"]["model"]
        service.get(f"/jobs/{job['id']}/report")
    service.get("/names/unmoved", 404)


def test_a_missed_budget_is_written_too(service, web):
    body = order(f"{web.url}/data/m.onnx", output_uri=f"{web.url}/data/", precision="w4", budget={"min_sqnr_db": 99})
    job = run(service, body | {"calibration": {"uri": f"{web.url}/data/c.npz"}}, "failed")
    assert job["error"]["code"] == "budget_not_met"
    assert json.loads(web.files["/data/report.json"])["budget"]["met"] is False


def test_a_cancel_breaks_off_the_writing(service, web):
    web.released.clear()
    web.scripts["/data/out/model.onnx"] = [hanging]
    body = order(f"{web.url}/data/m.onnx", output_uri=f"{web.url}/data/out")
    job = service.post("/quantize", 202, json=body).json()["id"]
    web.requests("/data/out/model.onnx", 1)
    service.post(f"/jobs/{job}/cancel")
    run(service, order(f"{web.url}/data/m.onnx"))
    assert web.requests("/data/out/report.json") == []


@pytest.mark.parametrize(("number", "attempts"), [(signal.SIGKILL, 2), (signal.SIGTERM, 1)])
def test_a_job_that_is_stopped_while_it_writes_runs_again(tmp_path, number, attempts):
    with Place() as web, serving(tmp_path, web.url) as service:
        web.scripts["/model.onnx"] = [hanging]
        job_id = service.submit(MODEL, output_uri=web.url)
        web.requests("/model.onnx", 1)
        service.stop(number)
        service.start(env={"QUANTD_ALLOW_URI": f"s3://bucket {web.url}", "no_proxy": "*"})
        job = service.finish(job_id)
        assert (job["result"]["model"], job["attempts"]) == (digest(web.files["/model.onnx"]), attempts)


def test_a_slow_source_is_not_held_against_the_client(tmp_path):
    def slowly(handler):
        time.sleep(1.5)
        handler.reply(200, MODEL)

    with Place() as web, serving(tmp_path, web.url, options=["--client-timeout", "1s", "--workers", "0"]) as service:
        web.scripts["/m.onnx"] = [slowly]
        service.post("/quantize", 202, json=order(f"{web.url}/m.onnx"))


def test_the_policy_is_asked_again_at_use(tmp_path):
    for name in "in", "out":
        (tmp_path / name).mkdir()
    with Place() as web, serving(tmp_path, web.url, (tmp_path / "in").as_uri(), options=["--workers", "0"]) as service:
        by_link = service.submit(MODEL, output_uri=(tmp_path / "in/later").as_uri())
        by_web = service.submit(MODEL, output_uri=f"{web.url}/out", callback_url=f"{web.url}/hook")
        service.stop()
        (tmp_path / "in/later").symlink_to(tmp_path / "out")
        service.start("--allow-uri", f"{web.url}/other", "--allow-uri", (tmp_path / "in").as_uri())
        assert [service.finish(job, "failed")["error"]["code"] for job in (by_link, by_web)] == ["forbidden"] * 2
        until(lambda: "callback failed" in service.log())
        assert (web.seen, list((tmp_path / "out").iterdir())) == ([], [])


@needs_services
def test_from_s3_to_s3(tmp_path, s3_server):
    place = s3_server.new_url()
    for url in f"{place}/day=1/a b+c.onnx", f"{place}-private/m.onnx":
        s3_server.put(url, MODEL)
    s3_server.put(f"{place}/large", bytes(200_001))
    source = f"{place}/day%3D1/a%20b+c.onnx"
    with serving(tmp_path, place, options=["--max-upload", "200KB"], env=s3_server.env) as service:
        job = run(service, order(source, output_uri=f"{place}/out"))
        assert s3_server.keys(f"{place}/out") == ["model.onnx", "report.json"]
        assert digest(s3_server.get(f"{place}/out/model.onnx")) == job["result"]["model"]
        run(service, order(source, output_uri=f"{place}/split/net.onnx", external_data="always"))
        assert s3_server.keys(f"{place}/split") == ["net.onnx", "net.onnx.data", "net.report.json"]
        run(service, order(f"{place}/split/net.onnx", precision="keep"))
        refuse(service, order(f"{place}-private/m.onnx"), 403, "forbidden", "--allow-uri")
        refuse(service, order(f"{place}/absent"), 422, "uri_failed", "absent")
        refuse(service, order(f"{place}/large"), 413, "too_large", "--max-upload")
    with serving(tmp_path, place, env=s3_server.env | {"AWS_ACCESS_KEY_ID": READER_KEY_ID}) as service:
        job = run(service, order(source, output_uri=f"{place}/denied"), "failed")
        assert job["error"]["code"] == "uri_failed" and job["result"]


def test_s3_needs_credentials_and_an_object(tmp_path, forbidden):
    env = aws_environment(forbidden.url, AWS_ACCESS_KEY_ID="", AWS_SECRET_ACCESS_KEY="")
    with serving(tmp_path, "s3://models", env=env) as service:
        refuse(service, order("s3://models/m.onnx"), 422, "uri_failed", "AWS_ACCESS_KEY_ID")
        refuse(service, order("s3://models"), 422, "uri_failed", "name an object")
        refuse(service, order("s3://models-private/m.onnx"), 403, "forbidden", "--allow-uri")
    assert forbidden.seen == []


def test_the_command_refuses_the_keys_or_passes_them_on(service, web, top, tmp_path):
    command = "quantize", top / "in/m.onnx", "-o", tmp_path / "out.onnx", "--config"
    for key in "output_uri", "callback_url":
        assert f"'{key}' needs --server" in quantd(*command, json.dumps({key: web.url}), status=1).stderr
    remote = *command, json.dumps({"output_uri": f"{web.url}/data/out"}), "--server", service.url
    web.scripts["/data/out/model.onnx"] = [answering(403)]
    assert "output_uri" in quantd(*remote, status=1).stderr
    quantd(*remote)
    assert web.files["/data/out/model.onnx"] == (tmp_path / "out.onnx").read_bytes()
