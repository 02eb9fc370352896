"""Front ends and workers on a shared store, and the commands that copy and verify one."""

import signal
import time
from concurrent.futures import ThreadPoolExecutor

from cluster import Gate, probe
from devices import cuda_env
from s3 import aws_environment
from service import (
    PATIENCE_S,
    Service,
    assert_problem,
    dense_inputs,
    dense_model,
    form,
    is_alive,
    npz,
    submit_slow_job,
    until,
)
from support import needs_services

pytestmark = needs_services

EMBEDDED = {"QUANTD_DATABASE": "", "QUANTD_BLOBS": ""}


def infer(service, model, status=200):
    tensor = {"name": "x", "datatype": "FP32", "shape": [1, 64], "data": dense_inputs(1).ravel().tolist()}
    return service.post(f"/v2/models/{model}/infer", status, json={"inputs": [tensor]}).json().get("outputs")


def test_each_front_end_follows_what_the_other_does(cluster):
    one, other = cluster.front_end(), cluster.front_end("--blob-cache", "0")
    first, second = one.upload(dense_model(1), "net"), one.upload(dense_model(2))
    assert infer(other, "net") == infer(one, first)
    one.put("/names/net", json={"model": second})
    assert infer(other, "net") == infer(one, second) != infer(other, first)

    one.delete(f"/models/{first}")
    infer(other, first, 404)
    assert cluster.s3.keys(f"{cluster.blobs}/models") == [second]


def test_a_job_is_cancelled_and_given_back_across_machines(cluster):
    front, worker = cluster.front_end(), cluster.worker()
    assert_problem(worker.get("/jobs", 404), "not_found", "ask a front end")
    assert "quantd_queue_depth 0" in worker.get("/metrics").text

    cancelled = submit_slow_job(front)
    _, pid = cluster.hold(cancelled)
    front.post(f"/jobs/{cancelled}/cancel")
    until(lambda: not is_alive(pid))

    interrupted = submit_slow_job(front)
    cluster.hold(interrupted)
    worker.stop()
    assert front.job(cancelled)["state"] == "cancelled"
    assert (front.job(interrupted)["state"], front.job(interrupted)["attempts"]) == ("queued", 0)


def test_a_worker_that_wakes_without_its_lease_ends_the_process(cluster):
    front, worker = cluster.front_end("--lease", "1s"), cluster.worker("--lease", "1s")
    job = submit_slow_job(front)
    _, pid = cluster.hold(job)
    worker.process.send_signal(signal.SIGSTOP)
    until(lambda: front.job(job)["state"] == "queued")
    worker.process.send_signal(signal.SIGCONT)
    until(lambda: not is_alive(pid))


def test_a_job_for_a_gpu_waits_for_a_worker_that_has_one(cluster):
    front = cluster.front_end()
    cluster.worker()
    job = front.submit(dense_model(), npz(x=dense_inputs()), precision="int8", device="cuda")
    front.finish(front.submit(dense_model()))
    assert front.job(job)["state"] == "queued"

    cluster.worker("--device", "cuda", env=cuda_env())
    assert front.finish(job)["attempts"] == 1
    assert front.get(f"/jobs/{job}/report").json()["measured_on"]["device"] == "cuda"


def test_a_download_that_hangs_holds_up_neither_the_lease_nor_a_stop(cluster):
    front = cluster.front_end()
    with Gate(cluster.s3.port) as gate:
        worker = cluster.worker("--lease", "4s", env=aws_environment(gate.endpoint))
        gate.hang_at(b"/models/")
        job = front.submit(dense_model())
        until(gate.has_hung.is_set)
        lease = cluster.sql("SELECT lease_ends_at FROM jobs")
        until(lambda: cluster.sql("SELECT lease_ends_at FROM jobs") != lease)
        worker.stop()
    assert "without the store's answer" not in worker.log()
    assert (front.job(job)["state"], front.job(job)["attempts"]) == ("queued", 0)


def test_a_client_that_waits_for_its_job_outlasts_the_database(cluster):
    front, other = cluster.front_end(), cluster.front_end()
    name = cluster.sql("SELECT current_database()")
    elsewhere = cluster.postgres.url_of("postgres")
    with ThreadPoolExecutor(1) as meanwhile:
        answer = meanwhile.submit(front.post, f"/quantize?wait={PATIENCE_S}", files=form(dense_model()))
        until(lambda: ": queued" in front.log())
        cluster.postgres.sql(elsewhere, f"ALTER DATABASE {name} ALLOW_CONNECTIONS false")
        sessions = f"SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = '{name}'"
        until(lambda: not cluster.postgres.sql(elsewhere, sessions))
        assert (probe(front, "/readyz"), probe(front, "/healthz")) == (503, 200)
        time.sleep(1)  # Long enough for the wait to meet the outage.
        cluster.postgres.sql(elsewhere, f"ALTER DATABASE {name} ALLOW_CONNECTIONS true")
        until(lambda: probe(other, "/readyz") == 200)
        other.post(f"/jobs/{other.ids('/jobs')[0]}/cancel")
        assert answer.result().json()["state"] == "cancelled"


def test_a_database_and_a_bucket_stay_together(cluster, tmp_path):
    model = cluster.front_end().upload(dense_model())
    start = ["worker", "--data", tmp_path / "stray"]
    stray_database = cluster.run(*start, "--database", cluster.postgres.new_url(), status=1).stderr
    assert f"{cluster.blobs} belongs to another database" in stray_database
    empty = cluster.s3.new_url()
    for command in start, ["verify"]:
        assert f"files are not in {empty}" in cluster.run(*command, "--blobs", empty, status=1).stderr
    assert cluster.s3.keys(empty) == []

    unknown = "0" * 64
    cluster.s3.put(f"{cluster.blobs}/models/{unknown}", b"another's upload")
    later = cluster.front_end("--blobs", cluster.blobs + "/")
    later.delete(f"/models/{model}")
    assert cluster.s3.keys(f"{cluster.blobs}/models") == [unknown]


def test_verify_reads_the_bucket_and_not_a_cache(cluster):
    front = cluster.front_end()
    sound, spoilt, lost = (front.upload(dense_model(seed)) for seed in range(3))
    assert "sound (3," in cluster.run("verify", "--data", front.data).stdout
    cluster.s3.put(f"{cluster.blobs}/models/{spoilt}", b"rot")
    cluster.s3.delete(f"{cluster.blobs}/models/{lost}")
    said = cluster.run("verify", "--data", front.data, status=1).stdout
    assert f"{spoilt} does not match its hash" in said
    assert f"{lost} is missing" in said
    assert sound not in said
    assert front.files() == []


def everything_in(service, job):
    paths = ["/models", "/datasets", "/jobs", "/names", "/names/net", f"/jobs/{job}/report", f"/jobs/{job}/model"]
    return [service.get(path).content for path in [*paths, "/v2/models/net", "/v2/models/net/versions/1"]]


def test_a_copy_has_everything_even_after_an_interruption(cluster, tmp_path):
    with Service(tmp_path) as single:
        single.upload(dense_model(1), "net")
        done = single.submit(dense_model(), npz(x=dense_inputs()), precision="int8", name="net", tags=["nightly"])
        single.finish(done)
        single.stop()
        single.start("--workers", "0")
        queued = single.submit(dense_model(2), name="net")
        before = everything_in(single, done)
        assert "another quantd is using" in cluster.run("copy", "--data", single.data, status=1).stderr

    with Gate(cluster.s3.port) as gate:
        gate.hang_at(b"PUT", b"/datasets/")
        with cluster.spawn("copy", "--data", single.data, env=aws_environment(gate.endpoint)) as copy:
            until(gate.has_hung.is_set)
            copy.kill()
    front = cluster.front_end()
    assert front.ids("/models") == []

    assert "(5, of which 1 were sent now" in cluster.run("copy", "--data", single.data).stdout
    assert everything_in(front, done) == before
    assert front.ids("/jobs?tag=nightly") == [done]
    assert "nothing to copy" in cluster.run("copy", "--data", single.data).stdout
    cluster.run("verify")
    assert "sound (5," in cluster.run("verify", "--data", single.data, env=EMBEDDED).stdout

    cluster.worker()
    assert front.finish(queued)["result"]["version"] == 3
    assert "has other records" in cluster.run("copy", "--data", single.data, status=1).stderr


def test_copy_makes_no_data_folder_out_of_a_typing_mistake(cluster, tmp_path):
    assert "is not a data folder" in cluster.run("copy", "--data", tmp_path / "dtaa", status=1).stderr
    assert not (tmp_path / "dtaa").exists()
