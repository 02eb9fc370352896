"""kill -9 at random moments under load. QD_KILL_ROUNDS and QD_KILL_SEED set a longer or another run."""

import contextlib
import glob
import os
import random
import re
import signal
import sqlite3
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import requests

from service import PATIENCE_S, Service, dense_inputs, dense_model, digest, form, is_alive, npz, until
from support import QUANTD

ROUNDS = int(os.environ.get("QD_KILL_ROUNDS", "8"))
SEED = int(os.environ.get("QD_KILL_SEED", "1"))
OPTIONS = "--workers", "2", "--threads", "1", "--max-queue", "4"
MODELS = [dense_model(seed).SerializeToString() for seed in range(4)]
CALIBRATION = npz(x=dense_inputs(8))

# The service cannot tell afterwards how often a job ended, but its database can be made to.
AUDIT = """
CREATE TABLE endings (job TEXT);
CREATE TRIGGER audit AFTER UPDATE OF finished_at ON jobs BEGIN INSERT INTO endings VALUES (new.id); END;
"""


class Client:
    """Does random things until the service is gone, and remembers what it was promised."""

    def __init__(self, name):
        self.name = name
        self.random = random.Random(f"{SEED} {name}")
        self.files = {}  # By route; None for one that is deleted.
        self.jobs = {}  # By key.
        self.unanswered = None  # A submission, which is repeated as a pipeline would.
        self.answers = 0

    def work(self, address):
        with requests.Session() as self.http, contextlib.suppress(requests.RequestException):
            self.http.trust_env = False
            self.url = f"http://{address}"
            while True:
                self.random.choice([self.submit, self.submit, self.upload, self.delete])()

    def request(self, method, path, expected, **options):
        response = self.http.request(method, self.url + path, timeout=PATIENCE_S, **options)
        assert response.status_code in expected, response.text
        self.answers += 1
        return response

    def upload(self):
        content = npz(x=[self.random.random()] * self.random.randrange(1, 5000))
        self.files[f"/datasets/{self.request('POST', '/datasets', [201], data=content).json()['id']}"] = content

    def delete(self):
        stored = [route for route, content in self.files.items() if content]
        if stored:
            route = self.random.choice(stored)
            del self.files[route]  # Until the answer comes, it may be there or not.
            self.request("DELETE", route, [204])
            self.files[route] = None

    def submit(self):
        key = f"{self.name}-{len(self.jobs)}"
        config = {"precision": "int8", "calibrator": "minmax", "name": key}
        self.unanswered = self.unanswered or form(self.random.choice(MODELS), CALIBRATION, config)
        answer = self.request("POST", "/quantize", [202, 429], files=self.unanswered, headers={"Idempotency-Key": key})
        if answer.ok:
            self.jobs[key] = answer.json()["id"]
        else:
            time.sleep(0.02)  # The jobs are nicer than the load, and must not starve.
        self.unanswered = None


def job_processes(service):
    """The living children of the service, which leads a session of its own. They stay in it when it dies."""
    found = []
    for path in Path("/proc").glob("[0-9]*"):
        pid = int(path.name)
        with contextlib.suppress(ProcessLookupError, PermissionError):
            if pid != service.process.pid and os.getsid(pid) == service.process.pid and is_alive(pid):
                found.append(pid)
    return found


def watch_for(moment, service, client):
    """A condition that holds once that has happened anew."""
    answers = client.answers
    successes = service.log().count("succeeded with")
    return {
        "start": lambda: True,
        "answer": lambda: client.answers > answers + 1,
        "result": lambda: (
            glob.glob("*/model.onnx", root_dir=service.data / "scratch")
            or service.log().count("succeeded with") > successes
        ),
        "success": lambda: service.log().count("succeeded with") > successes,
    }[moment]


def play_a_round(service, clients, moment, chance):
    """The kills come soon after the moment, so that they meet short steps, such as a commit, on any machine."""
    pauses_s = [chance.choice([0.002, 0.02, 0.1]) * chance.random() for _ in range(2)]
    has_come = watch_for(moment, service, clients[0])
    with ThreadPoolExecutor(len(clients)) as pool:
        load = [pool.submit(client.work, service.address) for client in clients]
        try:
            until(lambda: has_come() or any(future.done() for future in load))
            time.sleep(pauses_s[0])
            for pid in job_processes(service)[: chance.randrange(3)]:
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
            time.sleep(pauses_s[1])
        finally:
            service.stop(signal.SIGKILL)
        for future in load:
            future.result()
    until(lambda: not job_processes(service))
    service.start(*OPTIONS)


def everything(service, route):
    page = {"next": None}
    while (page := service.get(route, params={"cursor": page["next"]}).json())["items"]:
        yield from page["items"]
        if not page["next"]:
            return


def check_job(service, job, results):
    if job["state"] == "failed":
        assert (job["error"]["code"], job["attempts"]) == ("worker_crashed", 3), job
        service.get(f"/names/{job['config']['name']}", 404)
        return
    assert (job["state"], job["result"]["version"]) == ("succeeded", 1), job
    result = digest(service.get(f"/jobs/{job['id']}/model").content)
    assert result == job["result"]["model"] == results.setdefault(job["inputs"]["model"], result)
    assert service.get(f"/names/{job['config']['name']}").json()["model"] == result
    service.get(f"/jobs/{job['id']}/report")


def test_nothing_that_got_a_2xx_is_lost_or_done_twice(tmp_path):
    clients = [Client(name) for name in ("a", "b", "c")]
    chance = random.Random(SEED)
    with Service(tmp_path, *OPTIONS) as service:
        with contextlib.closing(sqlite3.connect(service.data / "records.db", PATIENCE_S)) as database:
            database.executescript(AUDIT)
        for moment in ["success", *chance.choices(["start", "answer", "result", "success"], k=ROUNDS - 1)]:
            play_a_round(service, clients, moment, chance)
        until(lambda: all(job["finished_at"] for job in everything(service, "/jobs")))

        jobs = list(everything(service, "/jobs"))
        by_key = {job["config"]["name"]: job["id"] for job in jobs}
        assert len(by_key) == len(jobs)
        results = {}
        for job in jobs:
            check_job(service, job, results)
        assert results
        for client in clients:
            assert client.jobs.items() <= by_key.items()
            for route, content in client.files.items():
                answer = service.get(f"{route}/file", 200 if content else 404)
                assert not content or answer.content == content

        recorded = sorted(file["id"] for route in ("/models", "/datasets") for file in everything(service, route))
        until(lambda: [name.partition(".")[0] for name in service.files()] == recorded)

    with contextlib.closing(sqlite3.connect(service.data / "records.db")) as database:
        assert sorted(job for (job,) in database.execute("SELECT job FROM endings")) == sorted(by_key.values())
    subprocess.run([QUANTD, "verify", "--data", service.data], check=True)
    lost = len(re.findall("attempt lost", service.log()))
    failed = sum(job["state"] == "failed" for job in jobs)
    uploads = sum(len(client.files) for client in clients)
    print(f"{ROUNDS} kills: {uploads} uploads, {len(jobs)} jobs, {lost} attempts lost, {failed} jobs killed thrice")
