"""The commands that need no server: their arguments, files, output and exit statuses."""

import contextlib
import hashlib
import io
import json
import os
import pty
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

from support import QUANTD, make_model, quantd, run_quantd

EXECUTABLE = os.path.abspath(QUANTD)  # Each test works in a folder of its own.
RANDOM = np.random.default_rng(0)
WEIGHT = RANDOM.normal(size=(64, 32)).astype(np.float32)
X = RANDOM.normal(size=(24, 64)).astype(np.float32)
RUN = ["run", "model.onnx", "--inputs", "data.npz"]
BENCH = ["bench", "model.onnx", "--inputs", "data.npz", "--seconds=0.02"]
QUANTIZE = ["quantize", "model.onnx", "--calibration", "data.npz"]


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.setattr("support.QUANTD", EXECUTABLE)
    monkeypatch.chdir(tmp_path)
    nodes = [helper.make_node("MatMul", ["x", "w"], ["h"], "dense"), helper.make_node("Tanh", ["h"], ["y"])]
    outputs = {"y": ("float32", ["batch", 32]), "h": ("float32", [None, 32])}
    onnx.save(make_model(nodes, {"x": ("float32", ["batch", 64])}, outputs, {"w": WEIGHT}), "model.onnx")
    np.savez("data.npz", x=X)


def assert_is_product(h):
    np.testing.assert_allclose(h, X @ WEIGHT, atol=1e-4, strict=True)


def test_help_and_version():
    assert quantd("--version").stdout.startswith("quantd 0.")
    listing = quantd("--help").stdout
    for command in ["quantize", "run", "bench", "inspect"]:
        assert f"  {command} " in listing
        assert quantd(command, "--help").stdout.startswith(f"Usage: quantd {command} MODEL")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([], "Usage"),
        (["quantise"], "unknown command 'quantise'"),
        (["worker"], "--database and --blobs are missing"),
        (["inspect"], "MODEL is missing"),
        (["inspect", "a", "b"], "unexpected argument 'b'"),
        (RUN, "--output is missing"),
        ([*RUN, "-o"], "-o needs a value"),
        ([*RUN, "-o", "--no-fusion"], "-o needs a value"),
        ([*RUN, "--output="], "empty"),
        ([*BENCH, "--fast=1"], "unknown option --fast"),
        ([*BENCH, "--threads", "-1"], "--threads: '-1' is not a whole number"),
        ([*BENCH, "--threads", "9999"], "limit"),
        ([*BENCH, "--seconds", "nan"], "not a number"),
        ([*BENCH, "--device", "tpu"], "'tpu' is not a device"),
        ([*QUANTIZE, "-o", "out.onnx", "--server", "URL"], "--server: the URL must start with http://"),
    ],
)
def test_wrong_usage_is_status_2(arguments, cause):
    done = quantd(*arguments, status=2)
    assert cause in done.stderr
    assert not done.stdout


@pytest.mark.parametrize("options", [[], ["--no-fusion", "--threads=1", "--device", "cpu"]])
def test_run_writes_every_output(options):
    quantd(*RUN, "-o", "out.npz", *options)
    assert list(np.load("out.npz")) == ["y", "h"]
    assert_is_product(np.load("out.npz")["h"])
    assert sorted(os.listdir()) == ["data.npz", "model.onnx", "out.npz"]


def test_run_takes_folders_of_tensors():
    os.mkdir("in")
    arguments = ["run", "model.onnx", "--inputs", "in", "-o"]
    assert "in: the folder has no data files" in quantd(*arguments, "out", status=1).stderr

    onnx.save_tensor(numpy_helper.from_array(X), "in/input_0.pb")
    quantd(*arguments, "new/out")
    quantd(*arguments, "out.npz")
    quantd(*RUN, "-o", "other/")
    for path in ["new/out/output_1.pb", "other/output_1.pb"]:
        assert onnx.load_tensor(path).name == "h"
        assert_is_product(numpy_helper.to_array(onnx.load_tensor(path)))
    assert_is_product(np.load("out.npz")["h"])

    onnx.save_tensor(numpy_helper.from_array(X), "in/input_1.pb")
    assert "no input left for in/input_1.pb" in quantd(*arguments, "out", status=1).stderr


def test_run_writes_to_a_pipe_and_through_a_link():
    assert_is_product(np.load(io.BytesIO(subprocess.check_output([EXECUTABLE, *RUN, "-o", "/dev/stdout"])))["h"])
    Path("real.npz").touch()
    os.symlink("real.npz", "link.npz")
    quantd(*RUN, "-o", "link.npz")
    assert_is_product(np.load("real.npz")["h"])


def test_run_does_not_ignore_an_array_for_a_weight():
    np.savez("data.npz", x=X, w=WEIGHT)
    assert "'w' is named after a weight" in quantd(*RUN, "-o", "out.npz", status=1).stderr


def test_bench_prints_one_object():
    result = json.loads(quantd(*BENCH, "--threads", "2", env={"QUANTD_ISA": "scalar"}).stdout)
    assert 0 < result.pop("median_ms") <= result.pop("p99_ms")
    assert result.pop("runs") >= 3
    assert min(result.pop("load_ms"), result.pop("first_run_ms")) > 0
    assert 0 < result.pop("resident_mib") <= result.pop("peak_resident_mib")
    assert result == {"isa": "scalar", "device": "cpu", "threads": 2}
    assert "QUANTD_ISA" in quantd(*BENCH, status=2, env={"QUANTD_ISA": "mmx"}).stderr


def test_bench_profiles_nodes_and_operators():
    result = json.loads(quantd(*BENCH, "--profile", "--no-fusion").stdout)
    assert [(node["name"], node["shape"]) for node in result["profile"]] == [("dense", [24, 32]), ("y", [24, 32])]
    assert sum(node["share"] for node in result["profile"]) == pytest.approx(1)
    assert [row["ms"] for row in result["operators"]] == sorted((n["ms"] for n in result["profile"]), reverse=True)


def test_inspect_describes_a_model():
    assert json.loads(quantd("inspect", "--json", "model.onnx").stdout) == {
        "ir_version": 8,
        "opsets": [{"domain": "ai.onnx", "version": 17}],
        "inputs": [{"name": "x", "type": "float32", "shape": ["batch", 64]}],
        "outputs": [
            {"name": "y", "type": "float32", "shape": ["batch", 32]},
            {"name": "h", "type": "float32", "shape": [None, 32]},
        ],
        "weight_bytes": 8192,
        "layers": [
            {
                "name": "dense",
                "op": "MatMul",
                "weight": {"name": "w", "type": "float32", "shape": [64, 32]},
                "bytes": 8192,
            }
        ],
        "operators": [{"op": "MatMul", "nodes": 1}, {"op": "Tanh", "nodes": 1}],
        "unsupported": [],
        "problem": None,
    }
    text = quantd("inspect", "model.onnx").stdout
    for line in [
        "x: float32 [batch, 64]",
        "h: float32 [?, 32]",
        "8.2 kB  dense: MatMul",
        "Unsupported operators: none",
    ]:
        assert line in text


def test_an_unsupported_operator_is_named_by_every_command():
    model = onnx.load("model.onnx")
    model.graph.node[1].domain = "com.example"
    Path("model.onnx").write_bytes(model.SerializeToString().replace(b"dense", b"\x1b[2J\xff"))
    assert json.loads(quantd("inspect", "model.onnx", "--json").stdout)["unsupported"] == ["com.example:Tanh"]
    assert r"\x1b[2J\xff: MatMul" in quantd("inspect", "model.onnx").stdout
    for command in [[*RUN, "-o", "out"], BENCH, [*QUANTIZE, "-o", "out"]]:
        assert "com.example:Tanh" in quantd(*command, status=1).stderr


def test_quantize_writes_a_model_a_report_and_a_summary():
    Path("config.json").write_text('{"precision": "int8"}')
    done = quantd(*QUANTIZE, "--config", "@config.json", "-o", "out.onnx", "--report", "report.json")
    onnx.checker.check_model("out.onnx", full_check=True)
    text = Path("report.json").read_text()
    report = json.loads(text)
    assert report["size"]["result_bytes"] == os.path.getsize("out.onnx")
    for path in ["model.onnx", "data.npz"]:
        assert hashlib.sha256(Path(path).read_bytes()).hexdigest() in text
    assert f"h: SQNR {report['fidelity']['outputs']['h']['sqnr_db']:.1f} dB" in done.stdout
    assert done.stderr == "".join(f"warning: {warning}\n" for warning in report["warnings"])
    assert json.loads(quantd("inspect", "out.onnx", "--json").stdout)["layers"][0]["weight"]["type"] == "int8"


def test_a_report_on_standard_output_has_it_alone():
    done = quantd("quantize", "model.onnx", "-o", "out.onnx", "--report", "/dev/stdout")
    assert json.loads(done.stdout)["fidelity"] is None
    assert "no data" in done.stderr


def test_quantize_draws_a_bar_on_a_terminal():
    ours, theirs = pty.openpty()
    with subprocess.Popen(
        [EXECUTABLE, *QUANTIZE, "-o", "out.onnx"], stdout=subprocess.DEVNULL, stderr=theirs
    ) as process:
        os.close(theirs)
        shown = b""
        with contextlib.suppress(OSError):  # How a terminal says that its other end has closed.
            while piece := os.read(ours, 4096):
                shown += piece
    os.close(ours)
    assert process.returncode == 0
    assert b"\rverify   [####" in shown


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([*QUANTIZE, "-o", "absent/out.onnx"], "cannot write absent/out.onnx"),
        ([*QUANTIZE, "-o", "out.onnx", "--report", "absent/r.json"], "cannot write absent/r.json"),
        ([*QUANTIZE, "-o", "."], "it is a folder"),
        ([*QUANTIZE, "-o", "/dev/null"], "regular file"),
        ([*QUANTIZE, "-o", "./model.onnx"], "would replace the input model.onnx"),
        ([*QUANTIZE, "-o", "out.onnx", "--report", "data.npz"], "would replace the input data.npz"),
        ([*QUANTIZE, "-o", "out.onnx", "--report", "./out.onnx"], "cannot both be"),
        ([*QUANTIZE, "-o", "out.onnx", "--config", "config.json"], "@FILE"),
        ([*QUANTIZE, "-o", "out.onnx", "--config", '{"precison": "int8"}'], "precison"),
        ([*RUN, "-o", "data.npz"], "would replace the input data.npz"),
        ([*RUN, "-o", "/dev/full"], "No space left"),
        (["inspect", "absent.onnx"], "cannot open absent.onnx"),
        (["inspect", "data.npz"], "data and not a model"),
    ],
)
def test_a_failure_is_status_1_and_changes_no_file(arguments, cause):
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert cause in quantd(*arguments, status=1).stderr
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


@pytest.mark.parametrize(
    "arguments",
    [
        ["quantize", "model.onnx", "--calibration", "data", "-o"],
        [*QUANTIZE, "--validation", "data/", "-o", "out.onnx", "--report"],
        ["run", "model.onnx", "--inputs", "data", "-o"],
    ],
)
@pytest.mark.parametrize("victim", ["data/inner/own.npz", "linked.npz"])
def test_no_output_replaces_a_file_of_a_dataset_that_is_a_folder(arguments, victim):
    Path("data/inner").mkdir(parents=True)
    np.savez("data/inner/own.npz", x=X)
    np.savez("linked.npz", x=X)
    Path("data/inner/link.npz").symlink_to("../../linked.npz")
    before = Path(victim).read_bytes()
    assert "would replace the input data/" in quantd(*arguments, victim, status=1).stderr
    assert Path(victim).read_bytes() == before


def test_results_may_be_written_and_replaced_beside_the_data():
    Path("data").mkdir()
    onnx.save_tensor(numpy_helper.from_array(X, "x"), "data/input_0.pb")
    results = ["-o", "data/out.onnx", "--report", "data/report.json", "--report", "data/report.html"]
    for _ in range(2):
        quantd("quantize", "model.onnx", "--calibration", "data", *results)
    for _ in range(2):
        quantd("run", "model.onnx", "--inputs", "data", "-o", "data/out.npz")
    with np.load("data/out.npz") as outputs:
        assert_is_product(outputs["h"])


def test_operators_lists_the_public_registry():
    listed = json.loads(quantd("operators").stdout)
    keys = [(each["domain"], each["name"]) for each in listed]
    assert keys == sorted(set(keys))
    assert {domain for domain, _ in keys} <= {"ai.onnx", "com.microsoft"}
    concat = listed[keys.index(("ai.onnx", "Concat"))]
    assert (concat["inputs"], concat["attributes"]) == ({"least": 1, "most": None}, ["axis"])


def test_an_output_with_no_declared_type(tmp_path):
    model = make_model([helper.make_node("Neg", ["x"], ["y"])], {"x": ("float32", [2])}, ["y"])
    model.graph.output[0].ClearField("type")
    assert run_quantd(model, {"x": np.float32([1, 2])}, tmp_path)[0].tolist() == [-1, -2]
