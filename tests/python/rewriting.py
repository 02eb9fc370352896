"""Passing a model through quantd's reader and writer alone (tests/tools/rewrite_onnx.c)."""

import functools
import subprocess
from pathlib import Path

import onnx
import pytest

from support import QUANTD


@functools.cache
def tool():
    path = Path(QUANTD).parent / "tests" / "unit" / "rewrite_onnx"
    return path if path.exists() else pytest.skip("rewrite_onnx is not built")


def run_tool(source, folder, opset):
    (folder / "source.onnx").write_bytes(source if isinstance(source, bytes) else source.SerializeToString())
    arguments = [tool(), folder / "source.onnx", folder / "result.onnx", *([str(opset)] if opset else [])]
    return subprocess.run(arguments, capture_output=True, text=True, errors="replace", check=False)


def rewrite(source, folder, opset=None):
    """The rewritten model, which has passed ONNX's checker."""
    done = run_tool(source, folder, opset)
    assert done.returncode == 0, done.stderr
    result = onnx.load(folder / "result.onnx")
    onnx.checker.check_model(result, full_check=True)
    return result


def refusal(source, folder, opset=None):
    """The error's code and message."""
    done = run_tool(source, folder, opset)
    assert done.returncode == 1, done.stderr
    assert not (folder / "result.onnx").exists()
    return done.stderr
