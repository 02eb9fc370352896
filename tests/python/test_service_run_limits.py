"""The limits on one run: its time, its trips and its memory."""

import re
from pathlib import Path

import numpy as np
import onnx
import pytest

from excess import COUNTER, FILLER, MIB, ask, asking, gauge, loop_over, parse, refusal, trips
from merging import message
from service import Service, assert_problem, form, until
from support import quantd

HUNDRED_GIGABYTES = 25 * 10**9  # Of floats.
NO_INPUT = {"x": np.array(1, np.float32)}


@pytest.fixture(scope="module")
def strict(tmp_path_factory):
    limits = ["--inference-time", "100ms", "--max-loop-trips", "0", "--inference-memory", "256MiB"]
    with Service(tmp_path_factory.mktemp("strict"), *limits) as service:
        yield service


@pytest.fixture(scope="module")
def patient(tmp_path_factory):
    limits = ["--max-loop-trips", "1000", "--inference-memory", "16MiB"]
    with Service(tmp_path_factory.mktemp("patient"), *limits) as service:
        yield service


def filled(name, *shape, value="x"):
    return f"{name}_shape = Constant<value_ints = {list(shape)}>() {name} = Expand({value}, {name}_shape)\n"


def summed(statements):
    """A model that works out r from a float x, and gives its sum."""
    return parse(f"summed (float x) => (float y) {{ {statements}\n y = ReduceSum<keepdims = 0>(r) }}")


BOXES = """
    n = Constant<value_float = 1000000.0>() zero = Sub(x, x) starts = Range(zero, n, x)
    column = Constant<value_ints = [1, -1, 1]>() low = Reshape(starts, column) high = Add(low, x)
    boxes = Concat<axis = 2>(low, low, high, high)
    most = Constant<value_int = 1000000>() chosen = NonMaxSuppression(boxes, scores, most) r = Cast<to = 1>(chosen)
"""
RECURRENCE = '"", r = RNN<hidden_size = 4096>(a, w, u)'

# Each takes from many seconds to hours, in one operator, and little memory.
SLOW = {
    "Conv": filled("a", 1, 2, 1 << 21) + filled("w", 2, 2, 1 << 20) + "r = Conv(a, w)",
    "MaxPool": filled("a", 1, 1, 2048, 2048) + "r = MaxPool<kernel_shape = [1024, 1024]>(a)",
    "LRN": filled("a", 1, 1 << 21, 1, 1) + "r = LRN<size = 4000001>(a)",
    "Det": filled("a", 4000, 4000) + "noise = RandomUniformLike(a) r = Det(noise)",
    "RNN": filled("a", 4000, 1, 1) + filled("w", 1, 4096, 1) + filled("u", 1, 4096, 4096) + RECURRENCE,
    "NonMaxSuppression": filled("scores", 1, 1, 1000000) + BOXES,
}


@pytest.mark.parametrize("op", SLOW)
def test_one_operator_is_interrupted(strict, op):
    assert "--inference-time allows (100ms)" in refusal(strict, strict.upload(summed(SLOW[op])), NO_INPUT, 400)


def test_time_runs_out_inside_loops(strict):
    inner = """b = Loop(trips, , a) <body = inner (int64 j, bool go, float c) => (bool going, float d) {
        going = Identity(go) d = Neg(c) }>"""
    for model in COUNTER, loop_over(inner), loop_over("b = Identity(a)"):
        name = strict.upload(model)
        assert re.search(r"\(Loop\).*--inference-time", refusal(strict, name, trips(2**62), 400))
        until(lambda name=name: succeeds(strict, name, trips(1)))


def succeeds(service, name, feed):
    """On a loaded machine, even a quick run may miss a limit of milliseconds."""
    body, headers = message(feed)
    return service.http.post(f"http://{service.address}/v2/models/{name}/infer", data=body, headers=headers).ok


def test_time_runs_out_on_constants_at_load_and_at_submission(strict):
    model = summed("chosen = NonMaxSuppression(boxes, scores, most) r = Cast<to = 1>(chosen)")
    corners = np.arange(300_000, dtype=np.float32).reshape(1, -1, 1) + np.float32([0, 0, 1, 1])
    constants = {"boxes": corners, "scores": np.ones((1, 1, 300_000), np.float32), "most": np.array(300_000)}
    model.graph.initializer.extend(onnx.numpy_helper.from_array(array, name) for name, array in constants.items())
    error = strict.get(f"/v2/models/{strict.upload(model)}", 400).json()["error"]
    assert re.search(r"cannot load.*\(NonMaxSuppression\).*--inference-time", error)
    assert_problem(strict.post("/quantize", 422, files=form(model)), "time_limit", "'chosen'", "--inference-time")
    assert strict.ids("/jobs") == []


def test_trips_are_counted(patient):
    name = patient.upload(COUNTER)
    assert "--max-loop-trips allows (1000)" in refusal(patient, name, trips(1001), 400)
    ask(patient, name, trips(1000))


def test_a_scan_of_nothing_has_trips_too(patient):
    model = parse("""scan (float x, float[n, 0] rows) => (float y) {
        y = Scan(x, rows) <num_scan_inputs = 1, body = step (float a, float[0] row) => (float b) { b = Neg(a) }>
    }""")
    feed = NO_INPUT | {"rows": np.zeros((2**40, 0), np.float32)}
    assert re.search(r"\(Scan\).*--max-loop-trips", refusal(patient, patient.upload(model), feed, 400))


def peak_bytes(service):
    return 1024 * int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{service.process.pid}/status").read_text())[1])


HUGE = {
    "ConstantOfShape": f"size = Constant<value_ints = [{HUNDRED_GIGABYTES}]>() r = ConstantOfShape(size)",
    "Expand": filled("r", HUNDRED_GIGABYTES),
    "Range": f"end = Constant<value_float = {HUNDRED_GIGABYTES}.0>() r = Range(x, end, x)",
    "Tile": filled("a", 1000) + f"times = Constant<value_ints = [{HUNDRED_GIGABYTES // 1000}]>() r = Tile(a, times)",
    "one that the kernel would grant": filled("r", 1 << 28),
}


@pytest.mark.parametrize("op", HUGE)
def test_a_huge_tensor_is_refused_untouched(patient, op):
    name = patient.upload(summed(HUGE[op]))
    before = peak_bytes(patient)
    assert "--inference-memory is 16MiB" in refusal(patient, name, NO_INPUT, 413)
    assert peak_bytes(patient) < before + 64 * MIB


def test_the_default_follows_the_machine(tmp_path):
    with Service(tmp_path) as service:
        name = service.upload(FILLER)
        limit = int(gauge(service, "quantd_model_memory_limit_bytes"))
        assert "--inference-memory" in refusal(service, name, {"size": np.array([limit // 4])}, 413)


def test_a_command_is_held_to_the_machine(tmp_path):
    onnx.save(FILLER, tmp_path / "model.onnx")
    np.savez(tmp_path / "in.npz", size=np.array([2**43]))
    failure = quantd(
        "run", tmp_path / "model.onnx", "--inputs", tmp_path / "in.npz", "-o", tmp_path / "out.npz", status=1
    )
    assert re.search("the memory of the machine or container is", failure.stderr)


def test_what_a_loop_piles_up_is_counted(patient):
    model = parse("""pile (int64 trips, float x) => (float y) {
        all = Loop(trips, "") <body = step (int64 i, bool on) => (bool still, float[262144] row) {
            still = Identity(on)
            size = Constant<value_ints = [262144]>()
            row = Expand(x, size)
        }>
        y = ReduceSum<keepdims = 0>(all)
    }""")
    name = patient.upload(model)
    assert re.search(r"\(Loop\).*--inference-memory", refusal(patient, name, trips(100), 413))
    ask(patient, name, trips(2))


def test_an_answer_is_counted(patient):
    model = parse("fill (int64[1] size) => (float[n] y) { y = ConstantOfShape<value = float[1] {0.123456}>(size) }")
    name = patient.upload(model)
    size = {"name": "size", "datatype": "INT64", "shape": [1], "data": [2 * MIB]}
    error = patient.post(f"/v2/models/{name}/infer", 413, json={"inputs": [size]}).json()["error"]
    assert re.search("for the answer.*--inference-memory", error)
    assert len(ask(patient, name, {"size": np.array([MIB])}).content) > 4 * MIB


def test_a_run_ends_when_its_client_hangs_up(tmp_path):
    hog = loop_over(filled("wide", 8 * MIB, value="a") + "b = ReduceMax<keepdims = 0>(wide)")
    with Service(tmp_path, "--max-loop-trips", "0", "--inference-time", "0", "--inference-memory", "48MiB") as service:
        other = service.upload(COUNTER)
        with asking(service, service.upload(hog), trips(2**62)):
            until(lambda: gauge(service, "quantd_model_memory_bytes") > 32 * MIB)
            ask(service, other, trips(3))
        until(lambda: gauge(service, "quantd_model_memory_bytes") < MIB)
