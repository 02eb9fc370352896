"""Small models that ask for too much, and asking a service to run them."""

import contextlib
import re

import numpy as np
import onnx

from merging import message
from support import make_model

MIB = 2**20


def parse(text, opset=17):
    return onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": {opset}]> {text}')


def loop_over(statement):
    """It makes `trips` trips, each of which works out b from a."""
    return parse(f"""loop (int64 trips, float x) => (float y) {{
        y = Loop(trips, , x) <body = step (int64 i, bool on, float a) => (bool still, float b) {{
            still = Identity(on)
            {statement}
        }}>
    }}""")


COUNTER = loop_over("b = Neg(a)")
FILLER = parse("fill (int64[1] size) => (float[n] y) { y = ConstantOfShape(size) }")


def trips(count):
    return {"trips": np.array(count), "x": np.array(1, np.float32)}


def table_model(mib, seed=0):
    """Looks up rows of an int8 table, which stays in its mapped file."""
    table = np.full((mib * 1024, 1024), seed, np.int8)
    node = onnx.helper.make_node("Gather", ["table", "ids"], ["y"])
    return make_model([node], {"ids": ("int64", [1])}, {"y": ("int8", [1, 1024])}, {"table": table})


def product_model(mib, seed=0):
    """Multiplies by weights that are packed on the heap. Each result is the seed, for an input of zeros."""
    nodes = [onnx.helper.make_node("Gemm", ["x", "w", "b"], ["y"])]
    weights = {"w": np.ones((512, mib * 512), np.float32), "b": np.full(mib * 512, seed, np.float32)}
    return make_model(nodes, {"x": ("float32", [1, 512])}, {"y": ("float32", [1, mib * 512])}, weights)


def ask(service, name, feed, status=200):
    body, headers = message(feed)
    return service.post(f"/v2/models/{name}/infer", status, data=body, headers=headers)


def refusal(service, name, feed, status):
    return ask(service, name, feed, status).json()["error"]


@contextlib.contextmanager
def asking(service, name, feed):
    """A request whose client hangs up at the end of the block."""
    body, headers = message(feed)
    lines = [f"POST /v2/models/{name}/infer HTTP/1.1", f"Host: {service.address}", f"Content-Length: {len(body)}"]
    lines += [f"{key}: {value}" for key, value in headers.items()]
    with service.connect() as connection:
        connection.sendall("\r\n".join([*lines, "", ""]).encode() + body)
        yield


def gauge(service, name):
    return float(re.search(rf"^{name} (\S+)$", service.get("/metrics").text, re.MULTILINE)[1])
