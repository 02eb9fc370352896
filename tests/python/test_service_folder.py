"""--models: serving the models of a folder."""

import os
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest
import requests
from onnx import helper

from service import Service, until
from support import make_model, quantd

REQUEST = {"inputs": [{"name": "x", "datatype": "INT64", "shape": [1], "data": [2000]}]}


def marked_model(mark):
    """It looks its answer up in a table of some pages, and so reads its weights in each run."""
    node = helper.make_node("Gather", ["table", "x"], ["y"])
    table = np.full(4096, mark, np.float32)
    return make_model([node], {"x": ("int64", [1])}, {"y": ("float32", [1])}, {"table": table})


def put(path, mark, data=None):
    path.parent.mkdir(parents=True, exist_ok=True)
    onnx.save(marked_model(mark), path, format="protobuf", save_as_external_data=bool(data), location=data)


def mark_of(service, model):
    return service.post(f"/v2/models/{model}/infer", json=REQUEST).json()["outputs"][0]["data"][0]


def error_of(service, model, status):
    return service.get(f"/v2/models/{model}/ready", status).json()["error"]


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return tmp_path_factory.mktemp("models")


@pytest.fixture(scope="module")
def service(tmp_path_factory, root):
    """It starts on an empty folder, so each test's files are added while it runs."""
    with Service(tmp_path_factory.mktemp("folder"), "--models", root) as started:
        yield started


@pytest.mark.parametrize("data", [None, "weights.bin"])
@pytest.mark.parametrize(
    "place", ["{}.onnx", "{}/model.onnx", "{}/lone.onnx", "{}/1/model.onnx", "{}/1/model.onnx/model.onnx"]
)
def test_each_layout_is_served(service, root, place, data):
    name = f"layout-{len(list(root.iterdir()))}"
    assert "no model has the name" in error_of(service, name, 404)
    put(root / place.format(name), 7, data)
    assert mark_of(service, name) == 7
    assert service.get(f"/v2/models/{name}").json()["versions"] == (["1"] if "/1/" in place else [])
    assert service.files() == []


def test_the_highest_version_is_the_current_one(service, root):
    for version in "2", "10", "011", "latest":
        put(root / "triton" / version / "model.onnx", len(version))
    (root / "triton" / "12").mkdir()
    (root / "triton" / "config.pbtxt").touch()
    assert service.get("/v2/models/triton").json()["versions"] == ["2", "10"]
    assert service.post("/v2/models/triton/infer", json=REQUEST).json()["model_version"] == "10"
    assert [mark_of(service, f"triton{version}") for version in ("", "/versions/2", "/versions/10")] == [2, 1, 2]
    assert "no version 12" in error_of(service, "triton/versions/12", 404)

    put(root / "triton" / "12" / "model.onnx", 12)
    assert mark_of(service, "triton") == 12
    shutil.rmtree(root / "triton" / "12")
    assert mark_of(service, "triton") == 2

    put(root / "plain.onnx", 1)
    assert "no version 1" in error_of(service, "plain/versions/1", 404)


def test_a_model_is_loaded_again_only_if_one_of_its_files_changes(service, root):
    put(root / "live" / "model.onnx", 1, "weights")
    assert [mark_of(service, "live") for _ in range(3)] == [1, 1, 1]
    (root / "live" / "notes.txt").touch()
    assert mark_of(service, "live") == 1
    assert service.log().count("model live#") == 1

    np.full(4096, 2, np.float32).tofile(root / "live" / "new")
    (root / "live" / "new").rename(root / "live" / "weights")
    assert mark_of(service, "live") == 2
    put(root / "live" / "model.onnx", 3)
    assert mark_of(service, "live") == 3
    shutil.rmtree(root / "live")
    assert "no model has the name" in error_of(service, "live", 404)


def test_a_removed_model_gives_back_its_copy(service, root):
    def copies():
        with open(f"/proc/{service.process.pid}/maps") as maps:
            return {line.split()[-2] for line in maps if "/scratch/" in line}

    before = copies()
    put(root / "brief" / "model.onnx", 1, "weights")
    assert mark_of(service, "brief") == 1
    own = copies() - before
    assert own
    shutil.rmtree(root / "brief")
    error_of(service, "brief", 404)
    assert not own & copies()


def test_overwriting_in_place_under_load_harms_no_more_than_those_requests(service, root):
    put(root / "busy" / "model.onnx", 0, "weights")
    url = f"http://{service.address}/v2/models/busy/infer"

    def ask():
        with requests.Session() as http:
            http.trust_env = False
            return [http.post(url, json=REQUEST) for _ in range(40)]

    with ThreadPoolExecutor(3) as pool:
        askers = [pool.submit(ask) for _ in range(3)]
        until(lambda: np.ones(4096, np.float32).tofile(root / "busy" / "weights") or all(a.done() for a in askers))
    for response in (response for asker in askers for response in asker.result()):
        assert response.status_code in {200, 400, 503}
        assert not response.ok or response.json()["outputs"][0]["data"] in ([0], [1])
    assert mark_of(service, "busy") == 1


def test_a_bad_model_fails_alone_until_it_is_mended(service, root):
    put(root / "good.onnx", 1)
    (root / "bad.onnx").write_text("<html>")
    put(root / "bare" / "model.onnx", 1, "weights")
    (root / "bare" / "weights").unlink()
    put(root / "twins" / "a.onnx", 1)
    put(root / "twins" / "b.onnx", 1)
    os.mkfifo(root / "pipe.onnx")

    assert "cannot load the model" in error_of(service, "bad", 400)
    assert f"warning {root}/bad.onnx: " in service.log()
    assert "weights: No such file" in error_of(service, "bare", 400)
    os.mkfifo(root / "bare" / "weights")
    assert "not a regular file" in error_of(service, "bare", 400)
    error_of(service, "twins", 404)
    error_of(service, "pipe", 404)
    service.get("/readyz")
    assert mark_of(service, "good") == 1
    put(root / "bad.onnx", 2)
    assert mark_of(service, "bad") == 2


def test_nothing_outside_the_folder_is_read(service, root):
    outside = root.with_name(root.name + "-beside")
    put(outside / "model.onnx", 1, "weights")
    (root / "linked.onnx").symlink_to(outside / "model.onnx")
    (root / "through").symlink_to(outside)
    (root / "leaky").mkdir()
    shutil.copy(outside / "model.onnx", root / "leaky")
    (root / "leaky" / "weights").symlink_to(f"../../{outside.name}/weights")
    for name in "linked", "through", "leaky":
        assert "leads out of the folder" in error_of(service, name, 400)

    climber = onnx.load(outside / "model.onnx", load_external_data=False)
    climber.graph.initializer[0].external_data[0].value = f"../{outside.name}/weights"
    (root / "climber.onnx").write_bytes(climber.SerializeToString())
    assert "leaves the model's folder" in error_of(service, "climber", 400)
    put(root / ".hidden.onnx", 1)
    for name in ".hidden", f"..%2F{outside.name}":
        error_of(service, name, 404)


def test_a_stored_name_hides_the_folders_with_all_its_versions(tmp_path):
    put(tmp_path / "models" / "net" / "5" / "model.onnx", 1)
    with Service(tmp_path, "--models", tmp_path / "models") as service:
        assert "5/model.onnx as 'net'" in service.log()
        assert mark_of(service, "net") == 1
        service.upload(marked_model(2), "net")
        assert mark_of(service, "net") == 2
        error_of(service, "net/versions/5", 404)
        service.stop()
        service.start("--models", tmp_path / "models")
        assert "the stored name 'net' hides" in service.log()
        service.delete("/names/net")
        assert mark_of(service, "net/versions/5") == 1


def test_a_kubernetes_volume_is_followed_from_one_update_to_the_next(tmp_path):
    volume = tmp_path / "mnt"

    def update(mark):
        put(volume / f"..2026_{mark}" / "exported.onnx", mark, "exported.data")
        (volume / "..data_tmp").symlink_to(f"..2026_{mark}")
        (volume / "..data_tmp").rename(volume / "..data")

    update(1)
    for name in "exported.onnx", "exported.data":
        (volume / name).symlink_to(f"..data/{name}")
    with Service(tmp_path, env={"QUANTD_MODELS": str(volume), "QUANTD_MODEL_NAME": "iris"}) as service:
        assert (mark_of(service, "iris"), mark_of(service, "exported")) == (1, 1)
        update(2)
        assert mark_of(service, "iris") == 2
        error_of(service, "other", 404)


def test_the_start_says_what_is_not_served(tmp_path):
    put(tmp_path / "models" / "my model.onnx", 1)
    with Service(tmp_path, "--models", tmp_path / "models") as service:
        assert "my model.onnx is not served: 'my model' is not a valid name" in service.log()
        assert "models has no NAME.onnx" in service.log()


def test_wrong_flags_stop_the_start(tmp_path):
    serve = ["serve", "--listen", "127.0.0.1:0", "--data", tmp_path / "data"]
    assert "--models: cannot read" in quantd(*serve, "--models", tmp_path / "absent", status=1).stderr
    assert "needs --models" in quantd(*serve, "--model-name", "net", status=2).stderr
    assert "not a valid name" in quantd(*serve, "--models", tmp_path, "--model-name", "a/b", status=2).stderr
