"""Asking a service whether it merges a model's requests, and comparing answers bit for bit."""

import json
import re

import numpy as np

from examples.client import JSON_LENGTH, describe, read_outputs


def load(service, model):
    """The model's id, and why its requests are not merged: None if they are."""
    name = service.upload(model)
    service.get(f"/v2/models/{name}/ready")
    verdict = re.findall(rf"model {name} loaded: (.*) request_id=", service.log())[-1]
    return name, None if verdict.endswith("requests are merged into a run") else verdict


def message(feed):
    """The body and headers of a request in binary."""
    inputs = [describe(name, array) for name, array in feed.items()]
    head = json.dumps({"inputs": inputs, "parameters": {"binary_data_output": True}}).encode()
    return head + b"".join(array.tobytes() for array in feed.values()), {JSON_LENGTH: str(len(head))}


def infer(service, name, feed):
    """The outputs; None if the request is refused."""
    body, headers = message(feed)
    answer = service.http.post(f"http://{service.address}/v2/models/{name}/infer", data=body, headers=headers)
    assert answer.status_code in (200, 400), answer.text
    return list(read_outputs(answer.content, int(answer.headers[JSON_LENGTH]))) if answer.ok else None


def joined(feeds):
    return {name: np.concatenate([feed[name] for feed in feeds]) for name in feeds[0]}


def assert_apart(together, alone):
    for output, *parts in zip(together, *alone, strict=True):
        want = np.concatenate(parts)
        assert (output.shape, output.tobytes()) == (want.shape, want.tobytes())
