"""Concurrent requests: merging them, and sharing the cores between them."""

import contextlib
import http.client
import json
import signal
from dataclasses import dataclass

import numpy as np
import onnx
import pytest

from merging import load, message
from service import PATIENCE_S, Service, dense_inputs, dense_model, lookup_model, until
from support import quantd

MERGED = "Quantd-Merged-Requests"
ENDLESS = ["--max-loop-trips", "0", "--inference-time", "0"]

COUNTER = onnx.parser.parse_model("""
    <ir_version: 8, opset_import: ["": 17]> counter (int64 trips, float x) => (float y) {
        y = Loop(trips, , x) <body = step (int64 i, bool on, float a) => (bool still, float b) {
            still = Identity(on)
            b = Neg(a)
        }>
    }""")


@dataclass
class Answer:
    status: int
    body: bytes
    merged: int


def send(stack, service, name, feeds):
    """The last byte of each request is held back until all have been sent, so that they arrive together."""
    held = []
    for body, headers in map(message, feeds):
        connection = http.client.HTTPConnection("127.0.0.1", service.port, timeout=PATIENCE_S)
        stack.enter_context(contextlib.closing(connection))
        connection.request("POST", f"/v2/models/{name}/infer", body[:-1], headers | {"Content-Length": len(body)})
        held.append((connection, body[-1:]))
    for connection, last_byte in held:
        connection.send(last_byte)
    return [connection for connection, _ in held]


def at_once(service, name, feeds):
    with contextlib.ExitStack() as stack:
        answers = [connection.getresponse() for connection in send(stack, service, name, feeds)]
        return [Answer(answer.status, answer.read(), int(answer.getheader(MERGED, 0))) for answer in answers]


@contextlib.contextmanager
def crowded(folder, *options):
    """A service of one thread, whose seat a request that never ends takes whenever it can. So others queue."""
    with Service(folder, "--threads", "1", *ENDLESS, *options) as service, contextlib.ExitStack() as stack:
        name = service.upload(COUNTER)
        send(stack, service, name, [{"trips": np.array(2**62), "x": np.array(1, np.float32)}])
        until(lambda: f"model {name} loaded" in service.log())
        yield service
        service.stop(signal.SIGKILL)
        assert "Sanitizer" not in service.log()


def merged_answers(service, name, feeds, is_enough):
    """Repeats the requests until their counts of merged requests are enough. Each gets its lone answer every time."""
    alone = [at_once(service, name, [feed])[0] for feed in feeds]
    assert all(answer.merged <= 1 for answer in alone)

    def attempt():
        answers = at_once(service, name, feeds)
        assert [(each.status, each.body) for each in answers] == [(each.status, each.body) for each in alone]
        return is_enough([answer.merged for answer in answers]) and answers

    return until(attempt)


def test_merged_requests_get_their_lone_answers_beside_one_that_never_ends(tmp_path):
    feeds = [{"x": dense_inputs(1 + turn % 3, seed=turn) * np.float32(100 ** (turn % 2))} for turn in range(11)]
    with crowded(tmp_path) as service:
        answers = merged_answers(service, service.upload(dense_model()), feeds, lambda counts: max(counts) >= 4)
    assert {answer.status for answer in answers} == {200}
    assert {answer.merged for answer in answers} <= {1, 2, 4, 8}


def test_only_equal_shapes_are_merged_and_a_bad_request_fails_alone(tmp_path):
    lengths = [5, 7, 5, 7, 5, 7, 5, 7, 700, 0]
    feeds = [{"ids": np.full((1, length), turn)} for turn, length in enumerate(lengths)]
    feeds[2]["ids"][0, 3] = 10**9
    with crowded(tmp_path) as service:
        # The fives were queued between the sevens, so they were run as a batch too, which failed.
        answers = merged_answers(service, service.upload(lookup_model()), feeds, lambda counts: counts[1] == 4)
    assert [answer.status for answer in answers] == [200, 200, 400] + 7 * [200]
    assert "1000000000" in json.loads(answers[2].body)["error"]
    assert [answer.merged for answer in answers[-2:]] == [1, 1]


def test_a_batch_is_bounded_in_requests_and_in_bytes(tmp_path):
    with crowded(tmp_path, "--max-batch", "3") as service:
        name = service.upload(dense_model())
        small = merged_answers(service, name, 9 * [{"x": dense_inputs(1)}], lambda counts: max(counts) >= 3)
        large = merged_answers(service, name, 9 * [{"x": dense_inputs(1500)}], lambda counts: max(counts) >= 2)
    assert max(answer.merged for answer in small) == 3
    assert max(answer.merged for answer in large) == 2


def test_merging_can_be_turned_off(tmp_path):
    with crowded(tmp_path, "--max-batch", "1") as service:
        name, obstacle = load(service, dense_model())
        answers = at_once(service, name, 9 * [{"x": dense_inputs(1)}])
    assert "--max-batch is 1" in obstacle
    assert {(answer.status, answer.merged) for answer in answers} == {(200, 1)}


@pytest.mark.parametrize("value", ["0", "many"])
def test_a_batch_of_no_requests_is_wrong_usage(tmp_path, value):
    assert "--max-batch" in quantd("serve", "--data", tmp_path, "--max-batch", value, status=2).stderr
