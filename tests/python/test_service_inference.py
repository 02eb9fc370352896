"""/v2: the Open Inference Protocol."""

import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import tritonclient.http as triton
from onnx import helper
from tritonclient.utils import InferenceServerException, np_to_triton_dtype

from service import Service, dense_inputs, dense_model, digest, lookup_model, unsupported_model
from support import make_model, ports_of, run_ort, sqnr_db

LENGTH = "Inference-Header-Content-Length"
INTEGERS = ["uint8", "int8", "uint16", "int16", "uint32", "int32", "uint64", "int64"]
FLOATS = ["float16", "float32", "float64"]


def extremes(dtype):
    limits = np.finfo(dtype) if dtype in FLOATS else np.iinfo(dtype)
    if dtype in FLOATS:
        return np.array([limits.min, limits.max, limits.tiny, 1 / 3, 0], dtype)
    # JSON integers are read as signed 64-bit numbers.
    return np.array([limits.min, min(limits.max, 2**63 - 1), 1], dtype)


# The odd number of bytes at the start leaves every later tensor unaligned on the wire.
EVERY_TYPE = {"bool": np.array([True, False, True])} | {dtype: extremes(dtype) for dtype in FLOATS + INTEGERS}


def echo_model(feed):
    nodes = [helper.make_node("Identity", [name], [f"{name}_out"]) for name in feed]
    return make_model(nodes, ports_of(feed), [f"{name}_out" for name in feed])


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    with Service(tmp_path_factory.mktemp("inference")) as started:
        started.upload(dense_model(), "dense")
        started.upload(lookup_model(), "lookup")
        started.upload(echo_model(EVERY_TYPE), "echo")
        yield started


@pytest.fixture
def client(service):
    with triton.InferenceServerClient(service.address) as connected:
        yield connected


def triton_input(name, array, binary=True):
    return triton.InferInput(name, array.shape, np_to_triton_dtype(array.dtype)).set_data_from_numpy(array, binary)


def tensor(name, array):
    return {"name": name, "datatype": np_to_triton_dtype(array.dtype), "shape": array.shape, "data": array.tolist()}


def infer_dense(service, path, x):
    [y] = service.post(f"/v2/models/{path}/infer", json={"inputs": [tensor("x", x)]}).json()["outputs"]
    return np.array(y["data"], np.float32).reshape(y["shape"])


def test_health_and_metadata(service, client):
    assert client.is_server_live()
    assert client.is_server_ready()
    assert client.get_server_metadata() == service.get("/v2").json() == service.get("/v2/").json()
    assert client.get_server_metadata()["extensions"] == ["binary_tensor_data"]
    assert service.get("/v2/models/dense/ready").json() == {"name": "dense", "ready": True}
    assert client.is_model_ready("dense", "1")
    assert not client.is_model_ready("dense", "2")
    assert not client.is_model_ready("absent")
    assert service.get("/v2/models/dense").json() == {
        "name": "dense",
        "versions": ["1"],
        "platform": "onnx_onnxv1",
        "inputs": [{"name": "x", "datatype": "FP32", "shape": [-1, 64]}],
        "outputs": [{"name": "y", "datatype": "FP32", "shape": [-1, 32]}],
    }
    assert client.get_model_metadata("dense", "1") == client.get_model_metadata("dense")


@pytest.mark.parametrize("binary_in", [True, False])
@pytest.mark.parametrize("binary_out", [True, False, None])
def test_tritonclient_agrees_with_onnx_runtime(client, binary_in, binary_out):
    x = dense_inputs(3)
    outputs = None if binary_out is None else [triton.InferRequestedOutput("y", binary_out)]
    result = client.infer("dense", [triton_input("x", x, binary_in)], outputs=outputs, request_id="seven")
    assert sqnr_db(run_ort(dense_model(), {"x": x})[0], result.as_numpy("y")) > 100
    assert ("data" in result.get_output("y")) == (binary_out is False)
    response = result.get_response()
    assert (response["model_name"], response["model_version"], response["id"]) == ("dense", "1", "seven")


@pytest.mark.parametrize("binary", [lambda _: True, lambda _: False, lambda i: i % 2 == 0], ids=["all", "none", "some"])
def test_every_type_crosses_the_wire_unchanged(client, binary):
    inputs = [triton_input(name, array, binary(i)) for i, (name, array) in enumerate(EVERY_TYPE.items())]
    outputs = [triton.InferRequestedOutput(f"{name}_out", binary(i)) for i, name in enumerate(reversed(EVERY_TYPE))]
    result = client.infer("echo", inputs, outputs=outputs)
    assert [output["name"] for output in result.get_response()["outputs"]] == [output.name() for output in outputs]
    for name, array in EVERY_TYPE.items():
        np.testing.assert_array_equal(result.as_numpy(f"{name}_out"), array, strict=True)


def test_scalars_empty_tensors_and_numbers_that_json_lacks(service, client):
    feed = {"s": np.array(2.5, np.float32), "e": np.zeros((0, 3), np.int32), "n": np.array([np.nan, -np.inf, 1])}
    model = service.upload(echo_model(feed))
    inputs = [triton_input(name, array) for name, array in feed.items()]
    result = client.infer(model, inputs, outputs=[triton.InferRequestedOutput(f"{name}_out", False) for name in feed])
    outputs = [(output["shape"], output["data"]) for output in result.get_response()["outputs"]]
    assert outputs == [([], [2.5]), ([0, 3], []), ([3], [None, None, 1])]
    assert "model_version" not in result.get_response()
    np.testing.assert_array_equal(client.infer(model, inputs).as_numpy("n_out"), feed["n"])


def test_a_name_serves_its_current_version_and_the_earlier_ones(service):
    x = dense_inputs(2)
    first, second = (service.upload(dense_model(seed), "net") for seed in (11, 12))
    old, new = infer_dense(service, first, x), infer_dense(service, second, x)
    assert not np.array_equal(old, new)
    for path, want in ("net", new), ("net/versions/2", new), ("net/versions/1", old):
        np.testing.assert_array_equal(infer_dense(service, path, x), want)
    assert service.get("/v2/models/net/versions/1").json()["versions"] == ["1", "2"]
    service.get("/v2/models/net/versions/1/ready")

    service.delete(f"/models/{first}")
    for path in first, "net/versions/1", "net/versions/0", "net/versions/x", f"{second}/versions/1", "absent":
        assert service.post(f"/v2/models/{path}/infer", 404, json={}).json()["error"]
    assert first not in Path(f"/proc/{service.process.pid}/maps").read_text()


def test_many_clients_on_many_models(service):
    models = [dense_model(seed) for seed in range(20, 32)]
    ids = [service.upload(model) for model in models]
    cases = [(turn * 5 % len(models), dense_inputs(1 + turn % 7, seed=turn)) for turn in range(120)]
    with ThreadPoolExecutor(10) as pool:
        answers = list(pool.map(lambda case: infer_dense(service, ids[case[0]], case[1]), cases))
    for (index, x), answer in zip(cases, answers, strict=True):
        assert sqnr_db(run_ort(models[index], {"x": x})[0], answer) > 100


def test_a_model_that_cannot_run_is_stored_but_not_ready(service, client):
    model = service.upload(unsupported_model())
    assert model == digest(unsupported_model().SerializeToString())
    assert not client.is_model_ready(model)
    with pytest.raises(InferenceServerException, match="Frobnicate"):
        client.infer(model, [triton_input("x", np.ones(1, np.float32))])


IDS = {"name": "ids", "datatype": "INT64", "shape": [1, 2], "data": [3, 4]}
BINARY_IDS = {"name": "ids", "datatype": "INT64", "shape": [1, 2], "parameters": {"binary_data_size": 16}}

BAD_REQUESTS = {
    "'inputs'": {},
    "lacks the input 'ids'": {"inputs": []},
    "must be an object": {"inputs": [1]},
    "no input 'id'; it has: 'ids'": {"inputs": [IDS | {"name": "id"}]},
    "given twice": {"inputs": [IDS, IDS]},
    "FP32, but the model takes INT64": {"inputs": [IDS | {"datatype": "FP32"}]},
    "'shape'": {"inputs": [IDS | {"shape": [1] * 9}]},
    "whole numbers": {"inputs": [IDS | {"shape": [1, "2"]}]},
    "-1": {"inputs": [IDS | {"shape": [-1, 2]}]},
    "has 2 elements": {"inputs": [IDS | {"shape": [100000, 100000]}]},
    "input 'ids'": {"inputs": [IDS | {"shape": [2**62, 2**62]}]},
    "[2]": {"inputs": [IDS | {"shape": [2]}]},
    "element 1": {"inputs": [IDS | {"data": [3, 0.5]}]},
    "element 0": {"inputs": [IDS | {"data": ["3", 4]}]},
    "100": {"inputs": [IDS | {"data": [3, 100]}]},
    "either": {"inputs": [IDS | BINARY_IDS]},
    "only 0 are left": {"inputs": [BINARY_IDS]},
    "must be 32": {"inputs": [BINARY_IDS | {"shape": [2, 2]}]},
    "no output 'z'": {"inputs": [IDS], "outputs": [{"name": "z"}]},
    "asked for twice": {"inputs": [IDS], "outputs": [{"name": "y"}, {"name": "y"}]},
    "'classification'": {"inputs": [IDS], "outputs": [{"name": "y", "parameters": {"classification": 3}}]},
    "'binary_data_output'": {"inputs": [IDS], "parameters": {"binary_data_output": 1}},
    "'output'": {"inputs": [IDS], "output": []},
    "'id'": {"inputs": [IDS], "id": 7},
}


@pytest.mark.parametrize("cause", BAD_REQUESTS)
def test_a_bad_request_names_its_cause_and_harms_no_other(service, cause):
    assert cause in service.post("/v2/models/lookup/infer", 400, json=BAD_REQUESTS[cause]).json()["error"]
    good = {"inputs": [IDS | {"data": [[3.0, 4]]}], "parameters": {"my_note": 1}}
    assert service.post("/v2/models/lookup/infer", json=good).json()["outputs"][0]["shape"] == [1, 2, 16]


@pytest.mark.parametrize(("name", "value"), [("int8", 128), ("uint64", -1), ("bool", 2), ("float16", 7e4)])
def test_a_number_that_its_type_cannot_hold_is_refused(service, name, value):
    inputs = {name: tensor(name, array) for name, array in EVERY_TYPE.items()}
    inputs[name]["data"][2] = value
    response = service.post("/v2/models/echo/infer", 400, json={"inputs": list(inputs.values())})
    assert f"input '{name}': element 2" in response.json()["error"]


def test_a_binary_body_must_add_up(service):
    head = json.dumps({"inputs": [BINARY_IDS]}).encode()
    for length, tail, cause in [
        (len(head), 15, "only 15"),
        (len(head), 17, "after its last tensor"),
        (len(head) + 17, 16, LENGTH),
        (len(head) - 1, 16, "JSON"),
        (-1, 16, LENGTH),
        (0, 16, "bare tensor"),
    ]:
        response = service.post("/v2/models/lookup/infer", 400, data=head + bytes(tail), headers={LENGTH: str(length)})
        assert cause in response.json()["error"]


def test_json_has_a_bound_and_compression_is_refused(service, client):
    assert "binary" in service.post("/v2/models/dense/infer", 413, data=b" " * (33 << 20)).json()["error"]
    with pytest.raises(InferenceServerException, match="gzip"):
        client.infer("dense", [triton_input("x", dense_inputs(1))], request_compression_algorithm="gzip")
