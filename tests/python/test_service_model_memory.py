"""--model-memory: loaded models, their runs and their answers share it."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import requests

from examples.client import JSON_LENGTH, read_outputs
from excess import MIB, ask, asking, gauge, loop_over, product_model, refusal, table_model, trips
from merging import message
from service import PATIENCE_S, Service, dense_model, until

KINDS = {
    "mapped": (table_model, {"ids": np.array([1])}),
    "packed": (product_model, {"x": np.zeros((1, 512), np.float32)}),
}
HOG = loop_over(
    """size = Constant<value_ints = [4194304]>() wide = Expand(a, size) b = ReduceMax<keepdims = 0>(wide)"""
)


def used_mib(service):
    return gauge(service, "quantd_model_memory_bytes") / MIB


def first_result(service, name, feed):
    """On a connection of its own, so that threads may call it."""
    body, headers = message(feed)
    with requests.Session() as http:
        http.trust_env = False
        answer = http.post(f"http://{service.address}/v2/models/{name}/infer", body, headers=headers)
    assert answer.ok, answer.text
    return next(iter(read_outputs(answer.content, int(answer.headers[JSON_LENGTH])))).flat[0]


@pytest.mark.parametrize("kind", KINDS)
def test_models_are_counted_by_their_bytes(tmp_path, kind):
    make, feed = KINDS[kind]
    with Service(tmp_path) as service:
        name = service.upload(make(4))
        ask(service, name, feed)
        assert gauge(service, "quantd_loaded_models") == 1
        assert 4 < used_mib(service) < 5
        service.delete(f"/models/{name}")
        assert gauge(service, "quantd_loaded_models") == 0
        until(lambda: used_mib(service) == 0)


def test_many_small_models_stay_loaded(tmp_path):
    with Service(tmp_path) as service:
        for seed in range(12):
            service.get(f"/v2/models/{service.upload(dense_model(seed))}/ready")
        assert gauge(service, "quantd_loaded_models") == 12


def test_the_longest_idle_model_makes_room(tmp_path):
    feed = KINDS["mapped"][1]
    with Service(tmp_path, "--model-memory", "10MiB") as service:
        first, second, third = (service.upload(table_model(4, seed)) for seed in range(3))
        for name in first, second, first, third:
            ask(service, name, feed)
        assert [f"{name} unloaded" in service.log() for name in (first, second, third)] == [False, True, False]
        assert first_result(service, second, feed) == 1
        assert gauge(service, "quantd_loaded_models") == 2


@pytest.mark.parametrize("kind", KINDS)
def test_a_model_that_cannot_fit_is_refused(tmp_path, kind):
    make, feed = KINDS[kind]
    with Service(tmp_path, "--model-memory", "6MiB") as service:
        small, large = service.upload(make(1)), service.upload(make(8))
        for _ in range(2):
            ask(service, small, feed)
            assert "--model-memory is 6MiB" in refusal(service, large, feed, 413)
        assert gauge(service, "quantd_loaded_models") == 1


def test_a_run_that_cannot_fit_beside_its_model_is_refused(tmp_path):
    with Service(tmp_path, "--model-memory", "12MiB") as service:
        assert "--model-memory" in refusal(service, service.upload(HOG), trips(1), 413)


def test_idle_runs_give_up_their_memory_before_models_do(tmp_path):
    with Service(tmp_path, "--model-memory", "40MiB") as service:
        ask(service, service.upload(HOG), trips(1))
        assert used_mib(service) > 16
        ask(service, service.upload(table_model(28)), KINDS["mapped"][1])
        assert gauge(service, "quantd_loaded_models") == 2
        assert used_mib(service) < 30


def test_a_request_waits_for_memory_that_is_in_use(tmp_path):
    options = ["--model-memory", "20MiB", "--max-loop-trips", "0", "--inference-time", "0", "--log-level", "debug"]
    with Service(tmp_path, *options) as service, ThreadPoolExecutor(1) as pool:
        name = service.upload(table_model(8, seed=7))
        with asking(service, service.upload(HOG), trips(2**62)):
            until(lambda: used_mib(service) > 16)
            result = pool.submit(first_result, service, name, KINDS["mapped"][1])
            until(lambda: "other requests are using up --model-memory" in service.log())
        assert result.result(PATIENCE_S) == 7


def test_many_clients_on_more_models_than_fit(tmp_path):
    feed = KINDS["packed"][1]
    with Service(tmp_path, "--model-memory", "10MiB") as service, ThreadPoolExecutor(6) as pool:
        names = [service.upload(product_model(1, seed)) for seed in range(12)]
        seeds = [turn * 5 % len(names) for turn in range(96)]
        assert list(pool.map(lambda seed: first_result(service, names[seed], feed), seeds)) == seeds
        assert "unloaded" in service.log()
        assert used_mib(service) <= 10
