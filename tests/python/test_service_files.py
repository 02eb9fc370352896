"""/models, /datasets and /names."""

import resource

import pytest

from service import Service, assert_problem, dense_inputs, dense_model, digest, npz, until

MODEL = dense_model().SerializeToString()
DATASET = npz(x=dense_inputs())
KINDS = pytest.mark.parametrize(("route", "data"), [("/models", MODEL), ("/datasets", DATASET)], ids=["model", "data"])


@pytest.fixture
def service(tmp_path):
    with Service(tmp_path, "--workers", "0") as started:
        yield started


@KINDS
def test_a_file_is_stored_once_and_comes_back(service, route, data):
    created = service.post(route, 201, data=data)
    record = created.json()
    assert (record["id"], record["bytes"]) == (digest(data), len(data))
    path = created.headers["Location"]

    chunks = (data[at : at + 1000] for at in range(0, len(data), 1000))
    assert service.post(route, 200, data=chunks, headers={"Content-Type": "text/plain"}).json() == record
    assert service.get(path).json() == record
    assert service.get(f"{route}/{record['id'].upper()}").json() == record
    assert service.get(route).json() == {"items": [record], "next": None}
    assert service.get(f"{path}/file").content == data
    assert service.request("HEAD", f"{path}/file", 200).headers["Content-Length"] == str(len(data))

    service.delete(path)
    assert service.files() == []
    for response in service.get(path, 404), service.get(f"{path}/file", 404), service.delete(path, 404):
        assert_problem(response, "not_found", record["id"])


@KINDS
def test_a_bad_file_is_refused_and_leaves_nothing(service, route, data):
    code = "invalid_model" if route == "/models" else "invalid_data"
    for bad in b"", b"hello, world\n", data[: len(data) // 2], DATASET if data is MODEL else MODEL:
        response = service.post(route, 422, data=bad)
        assert_problem(response, code)
        assert str(service.data) not in response.text
    assert (service.ids(route), service.files()) == ([], [])


def test_a_model_in_a_form_gets_a_hint(service):
    assert_problem(service.post("/models", 422, files={"model": MODEL}), "invalid_model", "raw body")


def test_an_upload_goes_to_disk_as_it_comes_and_is_dropped_if_it_breaks_off(service):
    with service.connect() as connection:
        connection.sendall(b"POST /models HTTP/1.1\r\nHost: x\r\nContent-Length: 9000000\r\n\r\n" + bytes(3_000_000))
        until(lambda: [path.stat().st_size for path in service.data.glob("scratch/*")] == [3_000_000])
        service.get("/healthz")
    until(lambda: service.files() == [])


def test_a_write_that_fails_costs_only_its_request(service):
    resource.prlimit(service.process.pid, resource.RLIMIT_FSIZE, (1 << 20, 1 << 20))
    assert_problem(service.post("/datasets", 500, data=npz(x=dense_inputs(10_000))), "io_error", "upload")
    assert service.files() == []
    service.post("/datasets", 201, data=DATASET)


def test_lists_are_paged_from_the_newest(service):
    ids = [service.upload(dense_model(seed)) for seed in range(5)][::-1]
    pages = [service.get("/models?limit=2").json()]
    while pages[-1]["next"]:
        pages.append(service.get("/models", params={"limit": 2, "cursor": pages[-1]["next"]}).json())
    assert [[item["id"] for item in page["items"]] for page in pages] == [ids[:2], ids[2:4], ids[4:]]
    assert service.get("/models?limit=5").json()["next"] is None
    for key, value in ("limit", "0"), ("limit", "1001"), ("limit", "two"), ("cursor", "x"):
        assert_problem(service.get("/models", 400, params={key: value}), "invalid_request", key, value)


def test_a_name_is_promoted_and_rolled_back(service):
    first = service.post("/models?name=net", 201, data=MODEL).json()
    assert (first["name"], first["version"]) == ("net", 1)
    assert service.post("/models?name=net", 200, data=MODEL).json()["version"] == 1
    second = service.upload(dense_model(1))

    assert service.put("/names/net", json={"model": second}).json()["version"] == 2
    assert service.get("/models/net").json()["id"] == second
    name = service.put("/names/net", json={"model": first["id"]}).json()
    assert name == service.get("/names/net").json()
    assert (name["model"], name["version"]) == (first["id"], 3)
    assert [version["model"] for version in name["versions"]] == [first["id"], second, first["id"]]
    assert service.get("/models/net/file").content == MODEL

    service.delete("/names/net")
    for response in service.get("/names/net", 404), service.get("/models/net", 404), service.delete("/names/net", 404):
        assert_problem(response, "not_found", "'net'")
    assert service.put("/names/net", json={"model": second}).json()["version"] == 4


def test_what_a_name_or_a_live_job_uses_cannot_be_deleted(service):
    job = service.submit(MODEL, DATASET)
    model, dataset = f"/models/{digest(MODEL)}", f"/datasets/{digest(DATASET)}"
    for path in model, dataset:
        assert_problem(service.delete(path, 409), "conflict", job)
    service.post(f"/jobs/{job}/cancel")
    service.delete(dataset)

    service.put("/names/net", json={"model": digest(MODEL)})
    assert_problem(service.delete(model, 409), "conflict", "'net'")
    service.upload(dense_model(1), "net")
    service.delete(model)
    assert [version["version"] for version in service.get("/names/net").json()["versions"]] == [2]


def test_bad_names_and_bodies_are_refused(service):
    for name in "-net", "two words", "a" * 64, "n" * 129, "net\0x", "n\xe9t":
        assert_problem(service.post("/models", 400, data=MODEL, params={"name": name}), "invalid_request", "name")
        assert_problem(service.put(f"/names/{name}", 400, json={"model": "x"}), "invalid_request", "name")
    assert service.files() == []

    assert_problem(service.put("/names/net", 404, json={"model": "0" * 64}), "not_found", "0" * 64)
    assert_problem(service.put("/names/net", 400, json={}), "invalid_request", "'model'")
    assert_problem(service.put("/names/net", 400, json={"model": "x", "modle": 1}), "invalid_request", "'modle'")
    assert_problem(service.put("/names/net", 400, data="{"), "invalid_request", "JSON")
