"""Fixtures for the tests of operators."""

import numpy as np
import pytest


@pytest.fixture(params=["", "scalar"], ids=["best", "scalar"])
def isa(request, monkeypatch):
    monkeypatch.setenv("QUANTD_ISA", request.param)


@pytest.fixture
def rng():
    return np.random.default_rng(1)
