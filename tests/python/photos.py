"""Image files of every kind, models that take them, and the feeds that quantd makes of them."""

import io
import json
import struct
import subprocess
import tempfile
import zlib
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import helper
from PIL import Image, ImageOps

from archives import pack
from support import QUANTD, make_model

IMAGENET = {"mean": [0.485, 0.456, 0.406], "std": [0.229, 0.224, 0.225]}
RAW = {"scale": 1, "mean": 0, "std": 1}
FREE = ("n", 3, "h", "w")
ORIENTATION_TAG = 0x112

# The first row and column of each pass of Adam7, and its steps.
INTERLACING = [(0, 0, 8, 8), (0, 4, 8, 8), (4, 0, 8, 4), (0, 2, 4, 4), (2, 0, 4, 2), (0, 1, 2, 2), (1, 0, 2, 1)]


def photo(height=23, width=30, seed=0, mode="RGB"):
    """Noise, in which any wrong pixel shows."""
    pixels = np.random.default_rng(seed).bytes(4 * height * width)
    return Image.frombytes(mode, (width, height), pixels)


def saved(image, kind="PNG", **options):
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()


def opened(file, mode="RGB"):
    return ImageOps.exif_transpose(Image.open(io.BytesIO(file))).convert(mode)


def exif(orientation, order="<"):
    directory = struct.pack(f"{order}HIHHHIH6x", 42, 8, 1, ORIENTATION_TAG, 3, 1, orientation)
    return b"Exif\0\0" + (b"II" if order == "<" else b"MM") + directory


def png(samples, interlaced=False, size=None):
    """What Pillow cannot write, from an array of 8 or 16 bits. `size` is for a header that lies."""

    def chunk(kind, data):
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    height, width = size or samples.shape[:2]
    colour_type = {1: 0, 2: 4, 3: 2, 4: 6}[samples.shape[2]]
    header = struct.pack(">IIBBBBB", width, height, 8 * samples.itemsize, colour_type, 0, 0, interlaced)
    passes = [samples[top::down, left::right] for top, left, down, right in INTERLACING] if interlaced else [samples]
    rows = b"".join(b"\0" + row.astype(f">u{samples.itemsize}").tobytes() for each in passes for row in each)
    return b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + chunk(b"IDAT", zlib.compress(rows)) + chunk(b"IEND", b"")


def ycck(image):
    """Adobe's marker says how to read the four channels, and any bytes will do for them."""
    file = bytearray(saved(image, "JPEG"))
    file[file.index(b"Adobe") + 11] = 2
    return bytes(file)


def encodings():
    """A file of each kind that Pillow reads as quantd does."""
    deep = np.random.default_rng(0).integers(0, 1 << 16, (11, 13, 4), np.uint16)
    jpeg = saved(photo(), "JPEG")
    return {
        **{f"jpeg {mode}": saved(photo(mode=mode), "JPEG") for mode in ("L", "RGB", "CMYK")},
        **{f"jpeg subsampling {n}": saved(photo(), "JPEG", subsampling=n) for n in (0, 1)},
        "jpeg progressive": saved(photo(), "JPEG", progressive=True),
        "jpeg without YCbCr": saved(photo(), "JPEG", keep_rgb=True),
        "jpeg YCCK": ycck(photo(mode="CMYK")),
        "jpeg with a long profile": saved(photo(), "JPEG", icc_profile=bytes(20_000)),
        "jpeg with a video after it": jpeg + bytes(100),
        "jpeg with stray bytes": jpeg.replace(b"\xff\xdb", b"\0\0\xff\xdb", 1),
        **{f"png {mode}": saved(photo(mode=mode)) for mode in ("1", "L", "LA", "RGB", "RGBA")},
        "png palette": saved(photo().quantize(200)),
        "png small palette with a hole": saved(photo().quantize(4), transparency=1),
        "png colour key": saved(photo(), transparency=photo().getpixel((0, 0))),
        "png interlaced": png(np.asarray(photo()), interlaced=True),
        "png 16-bit": png(deep[..., :3]),
        "png 16-bit alpha interlaced": png(deep, interlaced=True),
        **{f"jpeg orientation {n}": saved(photo(), "JPEG", exif=exif(n, "<>"[n % 2])) for n in range(10)},
        **{f"png orientation {n}": saved(photo(), exif=exif(n)) for n in (3, 6)},
    }


def taker(shape=FREE, dtype="float32", classes=None, **others):
    """A model that is only its ports."""
    inputs = {"x": (dtype, shape), **others}
    scores = helper.make_node("Identity", ["w"], ["y"])
    return make_model([scores], inputs, {"y": ("float32", [1, classes])}, {"w": np.zeros((1, classes or 1), "f")})


def classifier(shape=("n", 3, 8, 8), classes=3):
    random = np.random.default_rng(0)
    nodes = [
        helper.make_node("Conv", ["x", "filters"], ["maps"]),
        helper.make_node("GlobalMaxPool", ["maps"], ["pooled"]),
        helper.make_node("Flatten", ["pooled"], ["features"]),
        helper.make_node("MatMul", ["features", "head"], ["y"]),
    ]
    weights = {"filters": (64, 3, 3, 3), "head": (64, classes)}
    weights = {name: random.standard_normal(size, np.float32) / 4 for name, size in weights.items()}
    return make_model(nodes, {"x": ("float32", shape)}, {"y": ("float32", [shape[0], classes])}, weights)


def tool(name):
    path = Path(QUANTD).parent / "tests" / "unit" / name
    if not path.exists():
        pytest.skip(f"{name} is not built")
    return path


@dataclass
class Dump:
    feeds: list
    warnings: list
    error: str

    @property
    def images(self):
        return [image for feed in self.feeds for image in feed["x"]]

    @property
    def labels(self):
        return [int(label) for feed in self.feeds for label in feed.get("labels", [])]


def dump(files, model=None, status=0, **config):
    """`files` maps names to bytes, or lists files or images."""
    if not isinstance(files, dict):
        files = {f"{i}": each if isinstance(each, bytes) else saved(each) for i, each in enumerate(files)}
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        onnx.save(model or taker(), folder / "model")
        (folder / "data").write_bytes(pack("gnu", files))
        command = [tool("dump_feeds"), "model", "data", json.dumps(config), "."]
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
        assert done.returncode == status, done.stderr
        feeds = [dict(np.load(folder / f"{i}.npz")) for i in range(len(list(folder.glob("*.npz"))))]
    return Dump(feeds, done.stdout.splitlines(), done.stderr)


def planes(image):
    return np.atleast_3d(image).transpose(2, 0, 1)


def normalised(image, mean, std):
    return planes((np.asarray(image, np.float32) / 255 - np.float32(mean)) / np.float32(std))


# Files as the hub has them, old and new. Sizes are made small, except where the size decides something.
PROCESSORS = {
    "vit, old": {"feature_extractor_type": "ViTFeatureExtractor", "do_resize": True, "size": 24, "resample": 2},
    "vit": {"image_processor_type": "ViTImageProcessor", "size": {"height": 20, "width": 24}, "do_convert_rgb": None},
    "deit, old": {"feature_extractor_type": "DeiTFeatureExtractor", "size": 27, "crop_size": 24},
    "convnext, old": {"feature_extractor_type": "ConvNextFeatureExtractor", "size": 24, "crop_pct": 0.875},
    "convnext, large": {"image_processor_type": "ConvNextImageProcessor", "size": {"shortest_edge": 384}},
    "clip, old": {"feature_extractor_type": "CLIPFeatureExtractor", "size": 24, "crop_size": 24, "resample": 3},
    "dinov2": {
        "image_processor_type": "BitImageProcessor",
        "size": {"shortest_edge": 27},
        "crop_size": {"height": 24, "width": 24},
        "do_center_crop": True,
        "do_convert_rgb": True,
        "do_rescale": True,
        "rescale_factor": 0.00392156862745098,
        "image_mean": IMAGENET["mean"],
        "image_std": IMAGENET["std"],
    },
    "detr, old": {
        "feature_extractor_type": "DetrFeatureExtractor",
        "format": "coco_detection",
        "size": 24,
        "max_size": 40,
    },
    "detr": {
        "image_processor_type": "DetrImageProcessorFast",
        "size": {"shortest_edge": 24, "longest_edge": 40},
        "do_pad": True,
        "pad_size": None,
    },
    "mobilevit": {"feature_extractor_type": "MobileViTFeatureExtractor", "size": 27, "crop_size": 24},
}
