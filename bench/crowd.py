"""The clients of the soak. Each has a connection and a role, and deletes what it stores, so that the service has no
reason to grow."""

import contextlib
import io
import itertools
import threading
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import Executor
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import onnx
import requests
from onnx import helper, numpy_helper

from examples.client import Client, Feed, ServiceError

TOKENS, VOCABULARY = 16, 100
INT8 = {"precision": "int8"}
FAULT = "fault"


def make_model(seed: int, width: int, layers: int) -> bytes:
    """Token ids, through an embedding and some dense layers."""
    random = np.random.default_rng(seed)
    weights = {"table": random.standard_normal((VOCABULARY, width), np.float32)}
    nodes = [helper.make_node("Gather", ["table", "ids"], ["h0"])]
    for layer in range(layers):
        weights[f"w{layer}"] = random.standard_normal((width, width), np.float32) * np.float32(width**-0.5)
        nodes.append(helper.make_node("MatMul", [f"h{layer}", f"w{layer}"], [f"p{layer}"]))
        nodes.append(helper.make_node("Relu", [f"p{layer}"], [f"h{layer + 1}"]))
    nodes.append(helper.make_node("ReduceMean", [f"h{layers}"], ["y"], axes=[1], keepdims=0))
    ids = helper.make_tensor_value_info("ids", onnx.TensorProto.INT64, ["batch", TOKENS])
    y = helper.make_tensor_value_info("y", onnx.TensorProto.FLOAT, ["batch", width])
    graph = helper.make_graph(nodes, "soak", [ids], [y], [numpy_helper.from_array(w, k) for k, w in weights.items()])
    return bytes(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)]).SerializeToString())


def feed(samples: int) -> Feed:
    return {"ids": np.random.default_rng(samples).integers(0, VOCABULARY, (samples, TOKENS))}


def upload_samples(client: Client, samples: int) -> str:
    file = io.BytesIO()
    np.savez(file, allow_pickle=False, **feed(samples))
    return str(client.call("POST", "/datasets", data=file.getvalue()).json()["id"])


@dataclass(frozen=True)
class Stock:
    """What is stored before the clients start."""

    model: str
    dataset: str
    answers: dict[int, bytes]  # What so many samples give on an idle service.

    @classmethod
    def upload(cls, client: Client) -> Self:
        model = "soak"
        client.call("POST", "/models", params={"name": model}, data=make_model(0, width=512, layers=8))
        answers = {samples: client.infer(model, feed(samples))[0].tobytes() for samples in (1, 2, 3)}
        return cls(model, upload_samples(client, 32), answers)


class Member(Client):
    """One of the crowd. It counts the statuses that it gets."""

    def __init__(self, url: str, stock: Stock, number: int) -> None:
        super().__init__(url)
        self.stock = stock
        self.seeds = itertools.count(number << 32)
        self.outcomes: Counter[str] = Counter()
        self.http.hooks["response"].append(self.count)

    def count(self, response: requests.Response, **_: Any) -> None:
        self.outcomes[str(response.status_code)] += 1

    def new_model(self) -> bytes:
        return make_model(next(self.seeds), width=128, layers=2)

    def inference(self) -> None:
        samples = 1 + next(self.seeds) % len(self.stock.answers)
        if self.infer(self.stock.model, feed(samples))[0].tobytes() != self.stock.answers[samples]:
            self.outcomes[f"{FAULT}: wrong answer"] += 1

    def uploads(self) -> None:
        """Each round has a new connection, and loads and unloads a model."""
        content = self.new_model()
        model = self.call("POST", "/models", data=content).json()["id"]
        self.infer(model, feed(1))
        if self.call("GET", f"/models/{model}/file").content != content:
            self.outcomes[f"{FAULT}: wrong file"] += 1
        self.call("DELETE", f"/models/{model}")
        self.http.close()

    def listing(self) -> None:
        for path in "/jobs", "/jobs?state=running", "/models", "/datasets", f"/names/{self.stock.model}", "/readyz":
            self.call("GET", path)

    def jobs(self) -> None:
        model = self.call("POST", "/models", data=self.new_model()).json()["id"]
        order = {"model": model, "calibration": self.stock.dataset, "config": INT8}
        job = self.follow(self.call("POST", "/quantize", json=order).json(), watch=lambda _: None)
        self.outcomes["job succeeded" if job["state"] == "succeeded" else f"{FAULT}: job {job['state']}"] += 1
        self.call("GET", f"/jobs/{job['id']}/report")
        self.infer(job["result"]["model"], feed(1))
        for path in f"/jobs/{job['id']}", f"/models/{job['result']['model']}", f"/models/{model}":
            self.call("DELETE", path)


Role = Callable[[Member], None]

# Of 64 clients, 44 infer, 8 upload, 8 list and 4 submit jobs.
ROLES: list[Role] = [Member.jobs, *2 * [Member.uploads, Member.listing], *11 * [Member.inference]]


def play(member: Member, role: Role, ended: threading.Event) -> Counter[tuple[str, str]]:
    with member.http:
        while not ended.is_set():
            try:
                role(member)
            except ServiceError:
                continue  # Its status has been counted.
            except requests.RequestException as error:
                member.outcomes[f"{FAULT}: {type(error).__name__}"] += 1
    return Counter({(role.__name__, outcome): count for outcome, count in member.outcomes.items()})


@contextlib.contextmanager
def gathered(threads: Executor, url: str, stock: Stock, size: int) -> Iterator[Counter[tuple[str, str]]]:
    """The crowd works for as long as the block lasts. Afterwards, the counter has its outcomes by role."""
    ended = threading.Event()
    outcomes: Counter[tuple[str, str]] = Counter()
    roles = itertools.islice(itertools.cycle(ROLES), size)
    players = [threads.submit(play, Member(url, stock, n), role, ended) for n, role in enumerate(roles, start=1)]
    try:
        yield outcomes
    finally:
        ended.set()
    for player in players:
        outcomes += player.result()
