"""Datasets of images, for the `dataset` fuzzer and its model images.onnx."""

import json

from archives import pack
from photos import IMAGENET, PROCESSORS, encodings, photo, saved, taker

IMAGE_WORDS = [
    *["IHDR", "PLTE", "tRNS", "eXIf", "IDAT", "IEND", "Exif\0\0", "MM\0*", "II*\0", "Adobe", "JFIF", ".jpg", "train/"],
    *["labels.tsv", "class_index", '"do_pad"', '"longest_edge"', '"crop_pct"', '"assumed"', "null", "false"],
]
PREPROCESSING = [
    *PROCESSORS.values(),
    {"resize": 9, "filter": "lanczos", "crop": [8, 11], "channel_order": "bgr", "assumed": ["mean"]} | IMAGENET,
    {"resize": {"shortest_edge": 8, "longest_edge": 9}, "filter": "nearest", "scale": 1, "layout": "nchw"},
]


def image_model():
    return taker(classes=2, pixel_mask=("int64", None)).SerializeToString()


def image_datasets():
    yield from (pack("gnu", {"a": file}) for file in encodings().values() if len(file) < 4096)
    files = {"cat/a.png": saved(photo(3, 5)), "dog/b.png": saved(photo(4, 2))}
    yield pack("deflated zip", files)
    yield pack("zip", files | {"labels.tsv": b"file\tlabel\ncat/a.png\t1\nb.png\t0\n"})
    for settings in PREPROCESSING:
        yield pack("gnu", files | {"preprocessor_config.json": json.dumps(settings).encode()})
