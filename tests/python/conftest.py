"""Fixtures that many tests share."""

import os

import numpy as np
import pytest

from browser import Browser
from cluster import Cluster
from postgres import PostgresServer
from s3 import S3Server

# These tests are of the CPU and the test device, even on a machine that has a GPU.
os.environ["CUDA_VISIBLE_DEVICES"] = ""


@pytest.fixture(params=["", "scalar"], ids=["best", "scalar"])
def isa(request, monkeypatch):
    monkeypatch.setenv("QUANTD_ISA", request.param)


@pytest.fixture
def rng():
    return np.random.default_rng(1)


@pytest.fixture(scope="session")
def s3_server(tmp_path_factory):
    """For tests that are marked `needs_services`. Each takes a `new_url()`, and leaves the server running."""
    with S3Server(tmp_path_factory.mktemp("s3")) as server:
        yield server


@pytest.fixture(scope="session")
def postgres_server():
    """Likewise."""
    with PostgresServer() as server:
        yield server


@pytest.fixture
def cluster(tmp_path, postgres_server, s3_server):
    with Cluster(tmp_path, postgres_server, s3_server) as started:
        yield started


@pytest.fixture(scope="session")
def chromium(tmp_path_factory):
    with Browser(tmp_path_factory.mktemp("chromium")) as started:
        yield started


@pytest.fixture
def browser(chromium):
    """For tests that are marked `needs_services`."""
    chromium.reset()
    return chromium
