"""Jobs that strain memory, time or hope."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest

from budgeting import ONE_THREAD, Planter, job, kept, planted, trials
from quantizing import Net, run_job
from support import QUANTD
from test_datasets import PEAK_KIB


def peak_mib(folder, model, data, **config):
    onnx.save(model, folder / "source.onnx")
    np.savez(folder / "data.npz", **data)
    arguments = ["quantize", "source.onnx", "--calibration", "data.npz", "-o", "result.onnx", "--report", "report.json"]
    command = [
        sys.executable,
        "-c",
        PEAK_KIB,
        os.path.abspath(QUANTD),
        *arguments,
        *ONE_THREAD,
        "--config",
        json.dumps(config),
    ]
    return int(subprocess.check_output(list(map(str, command)), cwd=folder)) / 1024


@pytest.mark.parametrize("calibrator", ["auto", "minmax", "percentile", "entropy", "mse"])
def test_no_calibrator_needs_more_memory_for_more_samples(tmp_path, calibrator):
    net = Net()
    data = {"x": net.normal(1024, 4, 24, 24)}  # 9 MiB, and four times as much between the layers.
    model = net.model(data, net.conv(net.op("Relu", net.conv("x", 4, 16, size=1)), 16, 16, size=1))
    few, many = (
        peak_mib(tmp_path, model, {"x": data["x"][:count]}, precision="int8", calibrator=calibrator)
        for count in (16, 1024)
    )
    assert many - few < 3


def test_nor_does_the_search(tmp_path):
    net = Planter()
    data = net.rows(1024)
    model = net.model(data, net.op("Tile", net.chain("x", [0, 30]), np.array([1, 32, 1])))  # 128 MiB of outputs.
    few, many = (
        peak_mib(tmp_path, model, {"x": data["x"][:count]}, budget={"min_sqnr_db": 33}) for count in (16, 1024)
    )
    assert len(json.loads((tmp_path / "report.json").read_text())["search"]["trials"]) > 1
    assert many - few < 3


@pytest.mark.parametrize("config", [{"precision": "int8"}, {"budget": {"min_sqnr_db": 30}}], ids=["int8", "auto"])
def test_a_deep_network_on_a_large_image_holds_a_few_tensors(tmp_path, config):
    def peak_at(side):
        net = Net()
        x = "x"
        for _ in range(30):
            x = net.op("Relu", net.conv(x, 16, 16, size=1))
        data = {"x": net.normal(2, 16, side, side)}
        return peak_mib(tmp_path, net.model(data, x), data, **config)

    tensor_mib = 16 * 128 * 128 * 4 / 2**20
    assert peak_at(128) - peak_at(8) < 15 * tensor_mib


@pytest.mark.parametrize("config", [{"precision": "int8"}, {"budget": {"max_kl": 1e-5}}], ids=["int8", "auto"])
def test_a_large_output_is_held_a_few_times_and_not_for_each_sample(tmp_path, config):
    def peak_at(length):
        net = Net()
        data = {"x": net.normal(24, length, 16)}
        return peak_mib(tmp_path, net.model(data, net.dense(net.dense("x", 16, 16), 16, 5000)), data, **config)

    # A search holds eight, and a ninth must show. Installations differ by 2 MiB, which is under half a tensor.
    tensor_mib = 400 * 5000 * 4 / 2**20
    assert peak_at(400) - peak_at(1) < 8.5 * tensor_mib


def test_a_misspelt_layer_is_refused_with_the_nearest_names(tmp_path):
    rules = [{"match": "layr1", "precision": "keep"}]
    message = run_job(tmp_path, *planted([0, 0, 0])[:2], status=1, layers=rules).stderr
    assert "'layr1' matches no node; the nearest are 'layer1'" in message


def test_an_impossible_budget_ends_with_the_best_model_and_its_figure(tmp_path):
    model, data, _ = planted([0, 4, 0, 8] * 4)
    result = job(tmp_path, model, data, met=False, budget={"min_sqnr_db": 300})
    reached = result.report["budget"]["values"]["min_sqnr_db"]
    assert len(kept(result)) == 16
    assert len(trials(result)) <= 4
    assert reached > 100
    assert f"min_sqnr_db is 300, the result has {reached:.4g}" in result.printed.stderr


def small_convolutions(net):
    x = "x"
    for _ in range(5):
        x = net.op("Relu", net.conv(x, 16, 16))
    return x, {"x": net.normal(16, 16, 4, 4)}


def thin_product(net):
    """Finding the range of its rows costs more than the product does, in an optimised build."""
    return net.op("MatMul", "x", net.normal(16, 2)), {"x": net.normal(4, 8192, 16)}


@pytest.mark.parametrize(
    ("build", "precision"), [(small_convolutions, "auto"), (small_convolutions, "int8"), (thin_product, "int8-dynamic")]
)
def test_a_result_that_is_no_faster_is_pointed_out_with_both_times(tmp_path, build, precision):
    net = Net()
    output, data = build(net)
    result = job(tmp_path, net.model(data, output), data, precision=precision)
    before, after = result.report["latency_ms"]["source"], result.report["latency_ms"]["result"]
    assert min(before, after) > 0
    assert result.warns(f"slower than its source here: {after:.3g} ms against {before:.3g} ms") == (after > before)


def test_a_failed_allocation_in_a_search_is_a_clean_error(tmp_path):
    tool = Path(QUANTD).resolve().parent / "tests" / "unit" / "strain_job"
    if not tool.exists():
        pytest.skip("strain_job is not built")
    budget = {"min_sqnr_db": 26}
    assert len(trials(job(tmp_path, *planted([0, 30], samples=4)[:2], budget=budget))) > 1
    command = [tool, "source.onnx", "calibration.npz", json.dumps({"budget": budget}), "result.onnx", "23"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    assert int(done.stdout) > 500
    assert not list(tmp_path.glob("*result.onnx?*"))
