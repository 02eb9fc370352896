"""The quickstart, on each of its models and against each way to install quantd."""

import os
import re
import socket
import subprocess
import sys

import pytest

from support import QUANTD, ROOT

needs_hub = pytest.mark.skipif(
    os.environ.get("QUANTD_TEST_HUB") != "1", reason="downloads from Hugging Face: set QUANTD_TEST_HUB=1"
)
needs_roots = pytest.mark.skipif(
    os.environ.get("QUANTD_TEST_PACKAGE") != "1", reason="needs root and debootstrap: set QUANTD_TEST_PACKAGE=1"
)


def run(*command, **env):
    done = subprocess.run(
        command, cwd=ROOT, env=os.environ | env, capture_output=True, text=True, timeout=1800, check=False
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def check_figures(printed):
    """Returns the candidate sentences, the most similar first."""
    assert int(re.search(r"^Size .*\((\d+)%\)", printed, re.M)[1]) <= 28
    assert float(re.search(r"^Speed .* -> ([\d.]+) ms", printed, re.M)[1]) > 0
    assert float(re.search(r"^Fidelity .* cosine ([\d.]+) .* held-out", printed, re.M)[1]) > 0.98
    rows = re.findall(r"^ +(-?\d\.\d{3}) +(-?\d\.\d{3})  (.+)", printed, re.M)
    assert len(rows) == 5
    for result, source, _ in rows:
        assert float(result) == pytest.approx(float(source), abs=0.05)
    return [sentence for _, _, sentence in rows]


def test_a_generated_model_stands_in_when_the_hub_is_out_of_reach(tmp_path):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))  # Ours, and not listening, so it refuses every connection.
        hub = {"HF_ENDPOINT": f"http://127.0.0.1:{deaf.getsockname()[1]}", "HF_HUB_CACHE": str(tmp_path)}
        printed = run(sys.executable, "-m", "examples.quickstart", QUANTD=QUANTD, no_proxy="127.0.0.1", **hub)
    assert "POST /quantize: a generated" in printed
    assert "password" in check_figures(printed)[0]

    port = int(re.search(r"service is at http://127.0.0.1:(\d+)", printed)[1])
    with socket.socket() as successor:
        successor.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        successor.bind(("127.0.0.1", port))  # Fails if the service was left running.


@needs_hub
def test_minilm_ranks_by_meaning_after_quantization():
    printed = run(sys.executable, "-m", "examples.quickstart", QUANTD=QUANTD)
    assert "POST /quantize: Xenova/all-MiniLM-L6-v2" in printed
    first, second, *_ = check_figures(printed)
    assert "password" in first
    assert "account" in second


@needs_roots
def test_the_main_job_runs_from_an_install_from_the_package_and_in_the_image():
    _, *jobs = run(ROOT / "scripts" / "test-package").split("POST /quantize: ")
    assert len(jobs) == 3
    for printed in jobs:
        assert "password" in check_figures(printed)[0]
