"""The examples for CI and for Argo Workflows, against a real service that wants a token."""

import json
import os
import re
import subprocess
from pathlib import Path

import onnx
import pytest
import yaml

from service import Service, dense_inputs, dense_model, digest, npz, unsupported_model, until
from support import QUANTD, ROOT

TOKEN = "token-of-the-pipeline"
LOOSE = {"precision": "int8", "budget": {"min_sqnr_db": 20}}
TIGHT = {"precision": "int8", "budget": {"min_sqnr_db": 90}}
GATE = [ROOT / "examples" / "ci-gate.sh", "model.onnx", "calibration.npz", "config.json", "out"]


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    folder = tmp_path_factory.mktemp("service")
    (folder / "tokens").write_text(TOKEN)
    with Service(folder, "--token-file", folder / "tokens") as started:
        yield started


@pytest.fixture(autouse=True)
def work(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    onnx.save(dense_model(), "model.onnx")
    Path("calibration.npz").write_bytes(npz(x=dense_inputs()))


def run(command, status, **env):
    done = subprocess.run(command, env=os.environ | env, capture_output=True, text=True, timeout=300, check=False)
    assert done.returncode == status, done.stdout + done.stderr
    return done


def gate(service, config, status, token=TOKEN):
    Path("config.json").write_text(json.dumps(config))
    return run(GATE, status, QUANTD_URL=service.url, QUANTD_TOKEN=token)


def assert_result(model, report, is_met):
    assert "DequantizeLinear" in {node.op_type for node in onnx.load(model).graph.node}
    assert json.loads(Path(report).read_text())["budget"]["met"] is is_met


def test_the_gate_passes_a_result_within_its_budget(service):
    printed = gate(service, LOOSE, 0).stdout
    assert re.search(r"^min_sqnr_db: [\d.]+ against 20$", printed, re.MULTILINE)
    assert f"PASSED: model {digest(Path('out/model.onnx').read_bytes())}" in printed
    assert_result("out/model.onnx", "out/report.json", is_met=True)


def test_the_gate_stops_a_result_that_misses_it_and_keeps_the_files(service):
    assert "FAILED: the budget is not met" in gate(service, TIGHT | {"external_data": "always"}, 3).stdout
    assert Path("out/model.onnx.data").exists()
    assert_result("out/model.onnx", "out/report.json", is_met=False)


def test_the_gate_tells_trouble_from_a_verdict(service):
    assert "token" in gate(service, LOOSE, 1, token="").stderr
    assert "sets no budget" in gate(service, {"precision": "int8"}, 1).stderr
    onnx.save(unsupported_model(), "model.onnx")
    assert "Frobnicate" in gate(service, LOOSE, 1).stderr
    Path("model.onnx").unlink()
    assert "there is no file model.onnx" in gate(service, LOOSE, 1).stderr


def test_a_gate_that_is_stopped_cancels_its_job(tmp_path):
    Path("config.json").write_text(json.dumps(LOOSE))
    with (
        Service(tmp_path, "--workers", "0") as idle,
        subprocess.Popen(GATE, env=os.environ | {"QUANTD_URL": idle.url}, stderr=subprocess.PIPE, text=True) as gating,
    ):
        assert "queued" in gating.stderr.readline()
        gating.terminate()
        until(lambda: idle.ids("/jobs?state=cancelled"))
        assert gating.wait() == 1


@pytest.mark.parametrize(("config", "status"), [(None, 0), (TIGHT, 3)], ids=["default", "missed"])
def test_the_script_of_the_argo_step(service, config, status):
    (step,) = yaml.safe_load((ROOT / "examples" / "argo-step.yaml").read_text())["spec"]["templates"]
    script = step["script"]
    parameters = {parameter["name"]: parameter["value"] for parameter in step["inputs"]["parameters"]}
    parameters |= {"server": service.url} | ({"config": json.dumps(config)} if config else {})

    def value_of(variable):
        if "valueFrom" in variable:
            return TOKEN
        return re.sub(r"{{inputs\.parameters\.(\w+)}}", lambda match: parameters[match[1]], variable["value"])

    def paths_of(side):
        return [Path(artifact["path"]).relative_to(script["workingDir"]) for artifact in step[side]["artifacts"]]

    assert sorted(paths_of("inputs")) == sorted(Path().iterdir())
    Path("script").write_text(script["source"])
    env = {variable["name"]: value_of(variable) for variable in script["env"]}
    run([*script["command"], "script"], status, PATH=f"{Path(QUANTD).parent}:{os.defpath}", **env)
    result, report = paths_of("outputs")
    assert_result(result / "model.onnx", report, is_met=status == 0)
