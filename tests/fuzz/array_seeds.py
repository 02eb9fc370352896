"""Seeds and words for the dataset target: the formats of arrays, and the ways in which their files are arranged."""

import gzip

import numpy as np

from archives import pack
from array_files import npy, npys, pb, safetensors

ARRAY_WORDS = [
    '"dtype"',
    '"shape"',
    '"data_offsets"',
    '"BF16"',
    "__metadata__",
    "input_1.pb",
    "x_1",
    "ids/",
    "<U3",
    "[(",
]


def array_datasets():
    """For the two models of seeds.py."""
    arrays = {"x": np.ones((4, 3), np.float32), "ids": np.arange(8).reshape(4, 2), "rate": np.array(1, np.int32)}
    labels = np.arange(4)
    columns = npys(**{name: np.asfortranarray(array) if array.ndim else array for name, array in arrays.items()})
    samples = {f"{i}/{name}.npy": npy(arrays[name][i]) for i in range(4) for name in ("x", "ids")}
    samples |= npys(rate=1, labels=labels)
    tensors = {
        f"test_data_set_{i}/input_{n}.pb": pb(a[:2]) for i in range(2) for n, a in enumerate(list(arrays.values())[:2])
    }

    yield safetensors(**arrays, labels=labels)
    yield gzip.compress(safetensors(**arrays))
    yield pb(arrays["x"], "x")
    yield pack("zip", columns | npys(names=["a"]))
    yield pack("deflated zip", {f"top/{name}": content for name, content in columns.items()} | {"a.txt": b"?"})
    yield pack("zip", samples)
    yield pack("zip", samples | {"2/x.npy": npy(np.ones(5))})
    yield pack("zip", tensors)
    yield pack("zip", {f"{i}.safetensors": safetensors(**arrays | {"rate": labels}, labels=labels) for i in range(2)})
    yield pack("ustar", {"all.npz": pack("zip", npys(x=np.ones((4, 2, 3)), ids=np.ones((4, 2, 1)), rate=labels))})
