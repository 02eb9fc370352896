"""The device that stands in for a GPU (tests/device), and what it was asked to do."""

import json
from collections import Counter
from pathlib import Path

import numpy as np
import onnx

from support import QUANTD, quantd

MODULE = Path(QUANTD).parent / "tests" / "device" / "test-device.so"


def device_env(**troubles):
    """The keywords are the settings that tests/device/process.c lists."""
    settings = {f"QUANTD_TEST_DEVICE_{name.upper()}": str(value) for name, value in troubles.items()}
    return {"QUANTD_DEVICE_MODULE": str(MODULE)} | settings


def cuda_env():
    """The test device, calling itself a CUDA device."""
    return {"QUANTD_DEVICE_MODULE": str(MODULE.with_name("test-cuda.so"))}


def requests_in(log):
    """Each is a verb or a kind of work, and its bytes or count."""
    return [(verb, int(size)) for verb, size in map(str.split, log.read_text().splitlines())]


def profile(model, feed, folder, device="test", **troubles):
    onnx.save(model, folder / "run.onnx")
    np.savez(folder / "in.npz", **feed)
    options = ["--inputs", folder / "in.npz", "--seconds", 0, "--profile", "--device", device]
    return json.loads(quantd("bench", folder / "run.onnx", *options, env=device_env(**troubles)).stdout)


def tally(requests):
    return Counter(verb for verb, _ in requests)
