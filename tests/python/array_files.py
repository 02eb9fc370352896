"""The bytes of each format of arrays."""

import io
import json

import numpy as np
from onnx import numpy_helper


def npy(array, version=None):
    np.lib.format.write_array(stream := io.BytesIO(), np.asarray(array), version)
    return stream.getvalue()


def npys(**arrays):
    return {f"{name}.npy": npy(array) for name, array in arrays.items()}


def pb(array, name=""):
    return numpy_helper.from_array(np.asarray(array), name).SerializeToString()


def safetensors(header_bytes=0, **arrays):
    """The header is padded to `header_bytes`."""
    header, data = {"__metadata__": {"format": "pt"}}, b""
    for name, array in arrays.items():
        dtype = array.dtype
        kind = {"bool": "BOOL", "bfloat16": "BF16"}.get(dtype.name, f"{dtype.kind.upper()}{8 * dtype.itemsize}")
        header[name] = {"dtype": kind, "shape": array.shape, "data_offsets": [len(data), len(data) + array.nbytes]}
        data += array.tobytes()
    text = json.dumps(header).encode().ljust(header_bytes)
    return len(text).to_bytes(8, "little") + text + data
