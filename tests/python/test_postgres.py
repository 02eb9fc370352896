"""Runs the C tests of the record store against a real PostgreSQL."""

import os
import socket
import subprocess
from pathlib import Path

import pytest

from postgres import PASSWORD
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
