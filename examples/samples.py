"""Makes the files of docs/first-job.md: a classifier of drawn shapes, and the same samples for it in three forms."""

import argparse
import json
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper
from PIL import Image, ImageDraw

from examples.client import Array

CLASSES = ["cross", "ring", "square", "triangle"]  # Sorted, since that is how class folders get their numbers.
PHOTO_SIDE = 56
INPUT_SIDE = 28
FEATURES = 512

random = np.random.default_rng(0)


def draw(shape: str) -> Image.Image:
    photo = Image.new("L", (PHOTO_SIDE, PHOTO_SIDE), int(random.integers(0, 60)))
    pen, ink = ImageDraw.Draw(photo), int(random.integers(160, 256))
    x, y = PHOTO_SIDE / 2 + random.uniform(-4, 4, 2)
    radius = random.uniform(14, 22)
    left, top, right, bottom = x - radius, y - radius, x + radius, y + radius
    match shape:
        case "cross":
            pen.line([left, y, right, y], ink, width=6)
            pen.line([x, top, x, bottom], ink, width=6)
        case "ring":
            pen.ellipse([left, top, right, bottom], outline=ink, width=6)
        case "square":
            pen.rectangle([left, top, right, bottom], outline=ink, width=6)
        case "triangle":
            pen.polygon([x, top, right, bottom, left, bottom], ink)
    return photo


def draw_many(count: int) -> tuple[list[Image.Image], Array]:
    labels = random.integers(0, len(CLASSES), count)
    return [draw(CLASSES[label]) for label in labels], labels


def preprocess(photos: list[Image.Image]) -> Array:
    """What the page asks of quantd with {"resize": 28, "mean": 0.5, "std": 0.5}."""
    small = [photo.resize((INPUT_SIDE, INPUT_SIDE), Image.Resampling.BILINEAR) for photo in photos]
    pixels: Array = (np.array(small, np.float32)[:, None] / 255 - 0.5) / 0.5
    return pixels


def train() -> dict[str, Array]:
    """The first layer stays random, so the second is found at once, by ridge regression."""
    photos, labels = draw_many(2000)
    rows = preprocess(photos).reshape(len(photos), -1)
    first = random.standard_normal((rows.shape[1], FEATURES)) / INPUT_SIDE
    bias = -rows.mean(axis=0) @ first
    features = np.maximum(rows @ first + bias, 0)
    wanted = 8 * np.eye(len(CLASSES))[labels]
    second = np.linalg.solve(features.T @ features + 10 * np.eye(FEATURES), features.T @ wanted)
    return {"first": first, "bias": bias, "second": second}


def classifier(weights: dict[str, Array]) -> onnx.ModelProto:
    graph = helper.make_graph(
        [
            helper.make_node("Flatten", ["pixels"], ["rows"], "flatten"),
            helper.make_node("Gemm", ["rows", "first", "bias"], ["sums"], "features"),
            helper.make_node("Relu", ["sums"], ["active"], "relu"),
            helper.make_node("Gemm", ["active", "second"], ["scores"], "head"),
        ],
        "shapes",
        [helper.make_tensor_value_info("pixels", TensorProto.FLOAT, ["batch", 1, INPUT_SIDE, INPUT_SIDE])],
        [helper.make_tensor_value_info("scores", TensorProto.FLOAT, ["batch", len(CLASSES)])],
        [numpy_helper.from_array(array.astype(np.float32), name) for name, array in weights.items()],
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)


def save_photos(folder: Path, photos: list[Image.Image], labels: Array) -> None:
    for number, (photo, label) in enumerate(zip(photos, labels, strict=True)):
        (folder / CLASSES[label]).mkdir(parents=True, exist_ok=True)
        photo.save(folder / CLASSES[label] / f"{number}.png")


def save_table(path: Path, pixels: Array, labels: Array) -> None:
    header = ",".join([*(f"pixels_{i}" for i in range(pixels[0].size)), "label"])
    np.savetxt(path, np.column_stack([pixels.reshape(len(pixels), -1), labels]), "%g", ",", header=header, comments="")


def save_request(path: Path, pixels: Array) -> None:
    tensor = {"name": "pixels", "datatype": "FP32", "shape": pixels.shape, "data": pixels.tolist()}
    path.write_text(json.dumps({"inputs": [tensor]}))


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m examples.samples", description=__doc__)
    parser.add_argument("folder", type=Path, help="where the files go")
    folder = parser.parse_args().folder
    folder.mkdir(parents=True, exist_ok=True)

    onnx.save(classifier(train()), folder / "model.onnx")
    photos, labels = draw_many(400)
    pixels = preprocess(photos)
    save_photos(folder / "photos", photos, labels)
    save_table(folder / "table.csv", pixels, labels)
    np.savez(folder / "arrays.npz", pixels=pixels, labels=labels)
    save_request(folder / "ring.json", preprocess([draw("ring")]))
    print(f"{folder} has a model that tells {', '.join(CLASSES)} apart, and {len(photos)} samples for it")


if __name__ == "__main__":
    main()
