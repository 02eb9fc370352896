"""Makes the fuzzers' first inputs, their dictionaries, and the files that the targets read: seeds.py FOLDER."""

import io
import json
import sys
from pathlib import Path

import numpy as np
from array_seeds import ARRAY_WORDS, array_datasets
from image_seeds import IMAGE_WORDS, PREPROCESSING, image_datasets, image_model
from model_seeds import job_files, models
from text_seeds import TEXT_WORDS, text_datasets

from archives import FORMS, pack
from array_files import npy
from support import TYPES, make_model

DICTIONARIES = {
    "model": ["location", "offset", "length", "model.onnx", "../", "path=", "size=", "...", "->"],
    "dataset": [
        *ARRAY_WORDS,
        *TEXT_WORDS,
        *IMAGE_WORDS,
        *["'descr'", "'shape'", "'fortran_order'", "True", "<f2", ">i8", "|b1", "<u8", "(0,", "(),", "4294967296"],
        *["labels", ".npy", ".npz", "../", "__MACOSX/", "path=", "size=", "77777777777", "PK\x06\x06", "PK\x06\x07"],
    ],
    "config": [
        "\r\n",
        "\r\n\r\n",
        "--",
        "boundary=",
        'name="',
        "Bearer ",
        "GiB",
        "Ki",
        "ms",
        "1e999",
        "*",
        "[!",
        "\\u0000",
    ],
    "request": [
        *["e-46", "e38", "E+400", "-0", "0.", "18446744073709551615", "-9223372036854775809", "00000000000000000001"],
        *["null", "true", "[[", "]]", '"data":', '"inputs":', '\\"', "\\u0064", '"classification":1'],
    ],
}
DATATYPES = ["BOOL", "FP16", "BF16", "FP32", "FP64", *(f"{u}INT{8 << i}" for u in ("", "U") for i in range(4))]


def npz(form="zip", version=None, **arrays):
    return pack(form, {f"{name}.npy": npy(array, version) for name, array in arrays.items()})


def datasets():
    """For the models of `fixtures`."""
    yield from array_datasets()
    yield from text_datasets()
    yield from image_datasets()
    arrays = {"x": np.ones((4, 3), np.float32), "ids": np.arange(8).reshape(4, 2), "rate": np.int32(1)}
    for dtype in [*TYPES, ">f8", ">i2"]:
        yield npz(**{name: np.ones_like(array, dtype) for name, array in arrays.items()})
    for version in [(1, 0), (2, 0), (3, 0)]:
        yield npy(arrays["x"], version)
        yield npz("deflated zip", version, **arrays, labels=np.arange(4))
    yield npz(**arrays | {"rate": np.arange(4)}, labels=np.ones((4, 2), np.uint8))
    for save in (np.savez, np.savez_compressed):
        packed = io.BytesIO()
        save(packed, **arrays)
        yield packed.getvalue()
    feed = npz(x=arrays["x"][:2], ids=arrays["ids"][:2], rate=arrays["rate"])
    for form in FORMS:
        yield pack(form, {"feeds/": b"", "feeds/10.npz": feed, f"{'long' * 20}/{'name' * 10}2.npz": feed, "._a": b"?"})


def configs():
    precisions = ["int8", "int8-dynamic", "w8", "w4", "w8a16", "fp16", "bf16", "fp8", "mx9", "msfp16", "mxfp4", "nvfp4"]
    own = {"mantissa_bits": 5, "exponent_bits": 6, "box_size": 8, "axis": -1, "rounding": "nearest_away"}
    limits = {"min_sqnr_db": 30, "min_cosine": 0.9, "max_kl": 0.1, "min_top1_agreement": 0.5, "max_accuracy_drop": 0.5}
    planned = [
        {"name": "stem", "precision": "keep", "fitted_as": "int8", "smoothing": 0.5},
        {"name": "head", "precision": "w4", "group_size": 16},
    ]
    yield from ({"precision": name} for name in precisions)
    yield from ({"precision": "int8", "calibrator": name} for name in ["minmax", "percentile", "entropy", "mse"])
    yield from ({"precision": "int8", "target": name} for name in ["quantd", "tensorrt"])
    yield {"precision": "int8", "format": "qoperator", "rest": "fp16", "skip": ["smoothing", "range-search"]}
    yield {"precision": "w8", "group_size": 32, "batch_size": 2, "external_data": "always", "device": "cpu"}
    yield {"precision": "bfp", "bfp": own, "activations": "keep"}
    yield {"precision": "bfp", "bfp": {"type": "BFP_1_4_8_16"}, "format": "bfp-ops"}
    yield {"precision": "w8", "layers": [{"match": "h*", "op": "MatMul", "precision": "mx6", "activations": "round"}]}
    yield {"budget": limits | {"outputs": ["head_out"]}, "optimize": "size", "time_limit_s": 60}
    yield from ({"preprocess": settings} for settings in PREPROCESSING)
    yield {"budget": {"max_perplexity_ratio": 1.1}}
    yield {"plan": {"version": 1, "layers": planned}, "name": "tiny-1.0", "tags": {"team": "a"}}


def texts():
    yield from (json.dumps(config).encode() for config in configs())
    yield from [b"1.5GiB", b"512M", b"250ms", b"30d", b"12345", b"a" * 64]
    yield b"Bearer one\n\xef\xbb\xbf# Comment\r\none\n  two \n"
    part = b'--a b\r\nContent-Disposition: form-data; name="%s"; filename="f"\r\nContent-Type: x/y\r\n\r\n--a\r\n\r\n'
    yield b'multipart/form-data; charset=x; boundary="a b"\n' + part % b"model" + part % b"config" + b"--a b--\r\n"


def requests():
    for datatype in DATATYPES:
        numbers = {"BO": [True, False], "FP": [0.1, -3e4], "BF": [1e-40, 2], "IN": [-128, 1.0], "UI": [255, 0]}
        x = {"name": "x", "datatype": datatype, "shape": [2, 2]}
        mask = {"name": "mask", "datatype": "BOOL", "shape": [], "data": [True]}
        yield json.dumps({"id": "é", "inputs": [x | {"data": [numbers[datatype[:2]]] * 2}, mask]}).encode()

        size = 4 * int("".join(filter(str.isdigit, datatype)) or 8) // 8
        outputs = [{"name": "x", "parameters": {"binary_data": False}}, {"name": "mask"}]
        inputs = [x | {"parameters": {"binary_data_size": size}}, mask]
        request = {"inputs": inputs, "outputs": outputs, "parameters": {"binary_data_output": True}}
        yield json.dumps(request).encode() + b"\0" + b"\1" * size


def fixtures():
    signatures = {
        "free.onnx": {"x": ("float32", ["batch", "width"]), "ids": ("int64", None)},
        "fixed.onnx": {"x": ("float16", [2, 3]), "ids": ("uint8", [2, "length"]), "rate": ("bool", [])},
    }
    model, data = job_files()
    files = {name: make_model([], ports, ports).SerializeToString() for name, ports in signatures.items()}
    return files | {"job.onnx": model.SerializeToString(), "job.npz": npz(**data), "images.onnx": image_model()}


def write(folder, files):
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        (folder / str(name)).write_bytes(content)


def dictionary(words):
    return "".join('"' + "".join(f"\\x{byte:02x}" for byte in word.encode()) + '"\n' for word in words).encode()


def main(folder):
    write(folder / "fixtures", fixtures())
    for target, seeds in {"model": models, "dataset": datasets, "config": texts, "request": requests}.items():
        write(folder / "seeds" / target, dict(enumerate(seeds())))
    write(folder / "seeds", {f"{target}.dict": dictionary(words) for target, words in DICTIONARIES.items()})


if __name__ == "__main__":
    main(Path(sys.argv[1]))
