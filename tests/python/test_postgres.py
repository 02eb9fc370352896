"""The record store on a real PostgreSQL: its C tests, and what clients can send to it."""

import os
import socket
import subprocess
from pathlib import Path

import pytest
import requests

from postgres import PASSWORD
from service import PATIENCE_S, dense_model
from support import QUANTD, needs_services

pytestmark = needs_services


@pytest.mark.parametrize("name", ["store", "upkeep", "rivals", "outbox", "copy", "postgres"])
def test_the_suite_passes(postgres_server, tmp_path, name):
    """A suite may ask on its standard input for the server to be stopped (0) or started (1)."""
    program = Path(QUANTD).parent / "tests" / "unit" / f"test_{name}"
    env = os.environ | {"QUANTD_TEST_DATABASE": postgres_server.new_url()}
    ours, theirs = socket.socketpair()
    with ours, (tmp_path / "output").open("w+", errors="replace") as output:
        with theirs:
            suite = subprocess.Popen([program], env=env, stdin=theirs, stdout=output, stderr=output)
        ours.settimeout(300)
        try:
            while wish := ours.recv(1):
                {b"0": postgres_server.stop, b"1": postgres_server.start}[wish]()
                ours.send(wish)
        except BaseException:
            suite.kill()
            raise
        finally:
            suite.wait()
        output.seek(0)
        text = output.read()

    assert suite.returncode == 0, text
    assert "SKIPPED" not in text
    assert PASSWORD not in text
    assert "deadlock" not in postgres_server.log_path.read_text()
    assert postgres_server.sql(env["QUANTD_TEST_DATABASE"], "SELECT to_regclass('quantd_format')")


def test_text_that_postgresql_refuses_is_no_failure_of_the_service(cluster):
    front = cluster.front_end()
    model = front.upload(dense_model())
    for odd in ["caf%E9", "%ED%A0%80", "a%00b", "'%3B--"]:
        for path in ["/jobs/{}", "/jobs/{}/report", "/jobs/{}?wait=1", "/models/{}", "/names/{}", "/v2/models/{}"]:
            assert requests.get(front.url + path.format(odd), timeout=PATIENCE_S).status_code in (400, 404)
        assert requests.get(f"{front.url}/jobs?tag={odd}", timeout=PATIENCE_S).status_code in (200, 400)

    def submit(key):
        order = {"model": model, "config": {"tags": ["\\u0000 \U0001f600"]}}
        return front.post("/quantize", 202, json=order, headers={"Idempotency-Key": key}).json()["id"]

    assert submit(b"caf\xe9") != submit(b"caf\xe8")
    assert len(front.ids("/jobs")) == 2
    assert PASSWORD not in front.log()
