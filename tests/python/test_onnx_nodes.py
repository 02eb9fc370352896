"""ONNX's own node tests, generated from the onnx package. A refusal is a skip; a wrong answer is a failure."""

import functools
import pickle
import re
import subprocess
import tempfile
import warnings
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import TensorProto, numpy_helper

from support import QUANTD

HANG_SECONDS = 60
BFLOAT16_RTOL = 2**-6  # What ONNX's own runner allows this type, whose steps are wider than the cases' tolerance.


def generate_cases():
    from onnx.backend.test.case.node import collect_testcases

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return collect_testcases(None)


@functools.cache
def load_cases(config):
    """The cases by name. Generating them takes seconds, so they are kept in pytest's cache."""
    if not hasattr(config, "cache"):
        return {case.name: case for case in generate_cases()}
    path = config.cache.mkdir("onnx-nodes") / f"onnx-{onnx.__version__}-numpy-{np.__version__}.pickle"
    if not path.exists():
        with tempfile.NamedTemporaryFile(dir=path.parent, delete=False) as partial:
            pickle.dump(generate_cases(), partial)
        Path(partial.name).replace(path)
    return {case.name: case for case in pickle.loads(path.read_bytes())}


def pytest_generate_tests(metafunc):
    if "case" in metafunc.fixturenames:
        cases = load_cases(metafunc.config)
        metafunc.parametrize("case", cases.values(), ids=[name.removeprefix("test_") for name in cases])


def as_array(value):
    return numpy_helper.to_array(value) if isinstance(value, TensorProto) else np.asarray(value)


def write_case(case, inputs, folder):
    onnx.save(case.model, folder / "model.onnx")
    (folder / "in").mkdir()
    for number, (port, value) in enumerate(zip(case.model.graph.input, inputs, strict=True)):
        # No file stands for a sequence or an optional: a model that takes one must be refused before it is fed.
        if port.type.HasField("tensor_type"):
            tensor = numpy_helper.from_array(as_array(value), port.name)
            onnx.save_tensor(tensor, folder / "in" / f"input_{number}.pb")


class RefusedError(Exception):
    """quantd declined the case in an orderly way, with this message."""


def run(folder, output_count, *options):
    out = folder / f"out{len(options)}"
    command = [QUANTD, "run", folder / "model.onnx", "--inputs", folder / "in", "-o", f"{out}/", *options]
    done = subprocess.run(command, capture_output=True, text=True, errors="replace", timeout=HANG_SECONDS, check=False)
    # A sanitizer exits with 1 as well, but says much more.
    refusal = re.fullmatch(r"quantd[^:\n]*: (.+)\n", done.stderr)
    if done.returncode == 1 and refusal:
        raise RefusedError(refusal[1].replace(f"{folder}/", ""))
    assert done.returncode == 0, done.stderr
    return [as_array(onnx.load_tensor(out / f"output_{number}.pb")) for number in range(output_count)]


def compare(case, got, want):
    assert (got.dtype, got.shape) == (want.dtype, want.shape)
    if case.name.startswith("test_bernoulli"):
        # The case holds one draw of NumPy's generator. Of another's, only the type, shape and range can be checked.
        assert np.isin(got, [0, 1]).all()
    elif want.dtype.kind in "biu":
        np.testing.assert_array_equal(got, want)
    else:
        rtol = max(case.rtol, BFLOAT16_RTOL) if want.dtype.name == "bfloat16" else case.rtol
        np.testing.assert_allclose(got.astype(np.float64), want.astype(np.float64), rtol, case.atol)


def check_case(case):
    """Runs the case with fusions and without. Raises RefusedError, or AssertionError if an answer is wrong."""
    for inputs, outputs in case.data_sets:
        with tempfile.TemporaryDirectory() as name:
            write_case(case, inputs, Path(name))
            for options in [[], ["--no-fusion"]]:
                for got, want in zip(run(Path(name), len(outputs), *options), outputs, strict=True):
                    compare(case, got, as_array(want))


def test_node(case):
    try:
        check_case(case)
    except RefusedError as refusal:
        pytest.skip(str(refusal))
