"""The data folder over time: damage, backups, older formats, leases, retention and a full queue."""

import contextlib
import itertools
import os
import re
import shutil
import sqlite3
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import requests

from service import (
    PATIENCE_S,
    Service,
    assert_problem,
    dense_inputs,
    dense_model,
    digest,
    form,
    is_alive,
    npz,
    submit_slow_job,
    until,
)
from support import QUANTD, ROOT

MODEL = dense_model().SerializeToString()
DATASET = npz(x=dense_inputs())
INFERENCE = {"inputs": [{"name": "x", "datatype": "FP32", "shape": [1, 64], "data": [0.5] * 64}]}


def quantd(*arguments):
    return subprocess.run([QUANTD, *arguments], capture_output=True, text=True, timeout=PATIENCE_S, check=False)


def sql(service, statement):
    with contextlib.closing(sqlite3.connect(service.data / "records.db", PATIENCE_S, isolation_level=None)) as database:
        return database.execute(statement).fetchall()


def flip_a_bit(path):
    """Only the inode's time of change gives this away."""
    before = path.stat()
    with path.open("r+b") as file:
        file.seek(len(MODEL) // 2)
        file.write(bytes([MODEL[len(MODEL) // 2] ^ 1]))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


@pytest.mark.parametrize("harm", [flip_a_bit, Path.unlink])
def test_a_damaged_file_is_never_used_and_an_upload_mends_it(tmp_path, harm):
    with Service(tmp_path) as service:
        model = service.upload(dense_model(), "net")
        service.finish(service.post("/quantize", 202, json={"model": model}).json()["id"])
        assert service.get("/models/net/file").content == MODEL
        harm(service.data / "blobs" / "models" / model)

        assert_problem(service.get("/models/net/file", 500), "damaged", model, "upload it again")
        assert_problem(service.post("/quantize", 500, json={"model": "net"}), "damaged", model)
        assert "upload it again" in service.post("/v2/models/net/infer", 500, json=INFERENCE).json()["error"]
        verdict = quantd("verify", "--data", service.data)
        assert (verdict.returncode, re.findall("[0-9a-f]{64}", verdict.stdout)) == (1, [model])
        assert "1 of 2" in verdict.stderr

        service.post("/models", 200, data=MODEL)
        assert service.get("/models/net/file").content == MODEL
        service.post("/v2/models/net/infer", json=INFERENCE)
        assert quantd("verify", "--data", service.data).returncode == 0


def test_a_sound_file_is_not_hashed_for_every_request(tmp_path):
    with Service(tmp_path) as service:
        model = service.upload(dense_model())

        def bytes_read():
            return int(re.search(r"rchar: (\d+)", Path(f"/proc/{service.process.pid}/io").read_text())[1])

        def reads_less_than_the_file():
            before = bytes_read()
            assert requests.head(f"http://{service.address}/models/{model}/file", timeout=PATIENCE_S).ok
            return bytes_read() - before < len(MODEL)

        if not Path("/proc/self/io").exists():
            pytest.skip("this kernel does not count the bytes that a process reads")
        assert not reads_less_than_the_file()
        until(reads_less_than_the_file)


def test_damaged_or_lost_records_are_noticed_and_cost_no_file(tmp_path):
    with Service(tmp_path) as service:
        model = service.upload(dense_model())
    records = service.data / "records.db"
    with records.open("r+b") as file:
        file.seek(-4096, os.SEEK_END)
        file.write(b"\xff" * 4096)
    verdict = quantd("verify", "--data", service.data)
    assert (verdict.returncode, "database" in verdict.stderr) == (1, True)

    records.unlink()
    assert "not a data folder" in quantd("verify", "--data", service.data).stderr
    refusal = quantd("serve", "--data", service.data, "--listen", "127.0.0.1:0")
    assert (refusal.returncode, "restore it from a backup" in refusal.stderr) == (1, True)
    assert service.files() == [model]


@pytest.mark.skipif(not shutil.which("sqlite3"), reason="needs the sqlite3 program")
def test_the_documented_backup_of_a_running_service_restores(tmp_path):
    backup, restore = re.findall(r"```sh\n(.*?)```", (ROOT / "docs" / "durability.md").read_text(), re.DOTALL)
    paths = {"DATA": str(tmp_path / "data"), "BACKUP": str(tmp_path / "backup")}
    env = os.environ | paths | {"PATH": f"{Path(QUANTD).parent}:{os.environ['PATH']}"}
    stop = threading.Event()
    with Service(tmp_path) as service, ThreadPoolExecutor(1) as pool:
        done = service.finish(service.submit(dense_model(), DATASET, name="net", precision="int8"))
        result = service.get("/models/net/file").content

        def keep_submitting():
            for seed in itertools.takewhile(lambda _: not stop.is_set(), itertools.count(1)):
                service.finish(service.submit(dense_model(seed)))

        load = pool.submit(keep_submitting)
        try:
            until(lambda: "queued" in service.log().partition("succeeded")[2])
            subprocess.run(["sh", "-ec", backup], env=env, check=True)
        finally:
            stop.set()
        load.result()
        service.stop()

        shutil.rmtree(service.data)
        subprocess.run(["sh", "-ec", restore], env=env, check=True)
        service.start()
        assert service.job(done["id"]) == done
        assert service.get("/models/net/file").content == result
        jobs = service.ids("/jobs")
        assert len(jobs) > 1
        for job in jobs:
            model = service.finish(job)["result"]["model"]
            assert digest(service.get(f"/jobs/{job}/model").content) == model


def test_a_folder_of_format_1_opens_whole(tmp_path):
    files = {"source": MODEL, "result": dense_model(1).SerializeToString(), "stray": b"stray", "data": DATASET}
    ids = {name: digest(content) for name, content in files.items()}
    jobs = {"done": "a" * 32, "running": "b" * 32, "queued": "c" * 32}
    data = tmp_path / "data"
    for name, content in files.items():
        shelf = data / "blobs" / ("datasets" if name == "data" else "models")
        shelf.mkdir(parents=True, exist_ok=True)
        (shelf / ids[name]).write_bytes(content)
    (data / "blobs" / "FORMAT").write_text("1\n")
    script = Path(__file__).with_name("format_1.sql").read_text()
    with contextlib.closing(sqlite3.connect(data / "records.db")) as database:
        database.executescript(script.format(**ids, **jobs, model_bytes=len(MODEL), data_bytes=len(DATASET)))
    assert "start the service on it once" in quantd("verify", "--data", data).stderr

    with Service(tmp_path, "--workers", "0", "--max-queue", "2") as service:
        until(lambda: service.ids("/jobs?state=queued") == [jobs["queued"], jobs["running"]])
        service.post("/quantize", 429, json={"model": "net"})
        assert service.ids("/jobs?state=succeeded&tag=nightly") == [jobs["done"]]
        assert service.job(jobs["done"])["result"] == {"model": ids["result"], "version": 2}
        assert service.get("/models/net/file").content == files["result"]
        until(lambda: ids["stray"] not in service.files())
        assert sql(service, "SELECT report FROM reports") == [('{"warnings":["kept"]}',)]
        service.stop()

        service.start()
        assert [service.finish(jobs[name])["attempts"] for name in ("running", "queued")] == [2, 1]
        service.stop()
        service.start("--retention", "1ms")
        kept = sorted(ids[name] for name in ("source", "result", "data"))
        until(lambda: (service.ids("/jobs"), service.files()) == ([], kept))
        assert service.get(f"/datasets/{ids['data']}/file").content == DATASET
    assert quantd("verify", "--data", data).returncode == 0


def test_a_pool_that_has_lost_its_lease_kills_the_process(tmp_path):
    with Service(tmp_path, "--lease", "4s") as service:
        job = submit_slow_job(service)
        pid = service.freeze(job)
        first = sql(service, "SELECT lease_ends_at FROM jobs")
        until(lambda: sql(service, "SELECT lease_ends_at FROM jobs") > first)

        # As if another pool had taken the job over, and later been lost.
        sql(service, "UPDATE jobs SET claims = claims + 1, lease_ends_at = 1 << 60")
        until(lambda: not is_alive(pid) and "stopped, since" in service.log())
        assert service.job(job)["state"] == "running"
        sql(service, "UPDATE jobs SET lease_ends_at = 0")
        assert service.job_process(job, 2) != pid
        assert service.job(job)["attempts"] == 2


def test_retention_takes_only_what_was_stored_for_the_jobs(tmp_path):
    with Service(tmp_path, "--retention", "1ms") as service:
        uploaded = service.upload(dense_model())
        service.post("/quantize", 202, json={"model": uploaded, "config": {"name": "net"}})
        service.submit(dense_model(1), DATASET, precision="int8")
        until(lambda: service.ids("/jobs") == [])
        kept = sorted([uploaded, service.get("/names/net").json()["model"]])
        until(lambda: service.files() == kept)
        assert (sorted(service.ids("/models")), service.ids("/datasets")) == (kept, [])


def test_a_full_queue_refuses_all_but_repeats(tmp_path):
    with Service(tmp_path, "--workers", "0", "--max-queue", "3") as service:
        keyed = {"files": form(MODEL), "headers": {"Idempotency-Key": "first"}}
        first = service.post("/quantize", 202, **keyed).json()["id"]

        def begin(connection, body):
            head = f"Host: {service.address}\r\nContent-Length: {len(body)}\r\nExpect: 100-continue"
            connection.sendall(f"POST /quantize HTTP/1.1\r\n{head}\r\n\r\n".encode())
            return int(connection.recv(4096).split()[1])

        # All of these are let in before any is queued.
        body = f'{{"model": "{digest(MODEL)}"}}'.encode()
        with contextlib.ExitStack() as stack:
            rivals = [stack.enter_context(service.connect()) for _ in range(6)]
            assert [begin(rival, body) for rival in rivals] == [100] * 6
            for rival in rivals:
                rival.sendall(body)
            assert sorted(int(rival.recv(4096).split()[1]) for rival in rivals) == [202] * 2 + [429] * 4
        with service.connect() as late:
            assert begin(late, body) == 429

        refusal = service.post("/quantize", 429, files=form(dense_model(1)), headers={"Idempotency-Key": "second"})
        assert_problem(refusal, "queue_full", "--max-queue is 3")
        assert int(refusal.headers["Retry-After"]) > 0
        assert service.files() == [digest(MODEL)]
        assert service.post("/quantize", 202, **keyed).json()["id"] == first
        service.post(f"/jobs/{first}/cancel")
        service.submit(dense_model(1))


@pytest.mark.parametrize("flag", ["--lease", "--retention", "--max-queue"])
def test_a_limit_of_nothing_is_refused(tmp_path, flag):
    refusal = quantd("serve", "--data", tmp_path, "--listen", "127.0.0.1:0", flag, "0")
    assert (refusal.returncode, f"{flag} must be" in refusal.stderr) == (2, True)
