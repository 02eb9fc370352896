"""Builds cases from public, trained models and a folder of labelled data, and prints where each lies."""

import argparse
import csv
import shutil
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import timm
import torch
import transformers
from huggingface_hub import hf_hub_download
from PIL import Image

from bench.cases import NAMES, Case, Feed

CALIBRATION_SAMPLES = 256
TOKENS = 64
TEXT_INPUTS = ["input_ids", "attention_mask"]
IMAGENET_MEAN = np.array([0.485, 0.456, 0.406], np.float32)
IMAGENET_STD = np.array([0.229, 0.224, 0.225], np.float32)


class FirstOutput(torch.nn.Module):  # type: ignore[misc]
    """Calls a Transformers model with named inputs and keeps its main output."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(self, *inputs: Any) -> Any:
        return self.model(**dict(zip(TEXT_INPUTS, inputs, strict=True)))[0]


def table(path: Path) -> list[dict[str, str]]:
    with path.open(encoding="utf-8") as file:
        return list(csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE))


def photos(folder: Path, count: int) -> Feed:
    """The central 224x224 of the first `count` photos, and their classes."""
    rows = table(folder / "labels.tsv")[:count]
    images = [Image.open(folder / row["file"]).crop((16, 16, 240, 240)).convert("RGB") for row in rows]
    pixels = np.stack([np.asarray(image, np.float32) for image in images]) / 255
    return {
        "pixel_values": ((pixels - IMAGENET_MEAN) / IMAGENET_STD).transpose(0, 3, 1, 2).copy(),
        "labels": np.array([int(row["class_index"]) for row in rows]),
    }


def padded(tokenizer: Any, texts: list[str], names: list[str]) -> Feed:
    encoded = tokenizer(texts, padding="max_length", truncation=True, max_length=TOKENS, return_token_type_ids=True)
    return {name: np.array(encoded[name], np.int64) for name in names}


def export(case: Case, module: Any, samples: Feed, dynamo: bool) -> None:
    """Exports with a free batch size and, for text, a free length. `dynamo` picks PyTorch's newer exporter."""
    axes = {name: {0: "batch", 1: "length"} if name in TEXT_INPUTS else {0: "batch"} for name in samples}
    options: dict[str, Any]
    if dynamo:
        free = tuple(dict.fromkeys(each, torch.export.Dim.DYNAMIC) for each in axes.values())
        shapes = (free,) if isinstance(module, FirstOutput) else free
        options = {"dynamic_shapes": shapes, "external_data": False, "verbose": False}
    else:
        options = {"dynamic_axes": axes | {"logits": {0: "batch"}}, "opset_version": 17}
    inputs = tuple(torch.from_numpy(array[:2]) for array in samples.values())
    with torch.no_grad():
        torch.onnx.export(
            module.eval(), inputs, case.model, input_names=list(axes), output_names=["logits"], dynamo=dynamo, **options
        )


def resnet(case: Case, data: Path, dynamo: bool) -> None:
    calibration = {"pixel_values": photos(data / "imagenet-calib", CALIBRATION_SAMPLES)["pixel_values"]}
    export(case, timm.create_model(f"{case.name}.a1_in1k", pretrained=True), calibration, dynamo)
    case.save("accuracy", calibration, photos(data / "imagenet", 1000))


def minilm(case: Case, data: Path) -> None:
    """Rows 2i and 2i+1 of the evaluation set are a pair of STS-B sentences; both carry the pair's score."""
    repo, names = "Xenova/all-MiniLM-L6-v2", [*TEXT_INPUTS, "token_type_ids"]
    tokenizer = transformers.AutoTokenizer.from_pretrained(repo)
    texts = [row["sentence1"] for row in table(data / "stsb/dev.tsv")[::5]][:CALIBRATION_SAMPLES]
    pairs = table(data / "stsb/test.tsv")[:700]
    evaluation = padded(tokenizer, [pair[f"sentence{i}"] for pair in pairs for i in (1, 2)], names)
    evaluation["labels"] = np.repeat([float(pair["score"]) for pair in pairs], 2)
    shutil.copyfile(hf_hub_download(repo, "onnx/model.onnx"), case.model)
    case.save("spearman", padded(tokenizer, texts, names), evaluation)


def distilbert(case: Case, data: Path) -> None:
    repo = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
    tokenizer = transformers.AutoTokenizer.from_pretrained(repo)
    train, dev = table(data / "sst2/train.tsv")[:CALIBRATION_SAMPLES], table(data / "sst2/dev.tsv")
    calibration = padded(tokenizer, [row["sentence"] for row in train], TEXT_INPUTS)
    evaluation = padded(tokenizer, [row["sentence"] for row in dev], TEXT_INPUTS)
    evaluation["labels"] = np.array([int(row["label"]) for row in dev])
    model = transformers.AutoModelForSequenceClassification.from_pretrained(repo)
    export(case, FirstOutput(model), calibration, dynamo=True)
    case.save("accuracy", calibration, evaluation)


BUILDERS: dict[str, Callable[[Case, Path], None]] = {
    "resnet18": partial(resnet, dynamo=False),
    "resnet50": partial(resnet, dynamo=True),
    "minilm": minilm,
    "distilbert": distilbert,
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="bench/run zoo", description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of photos and text that docs/development.md describes")
    parser.add_argument("--cases", nargs="+", choices=NAMES, default=NAMES)
    options = parser.parse_args()
    for case in map(Case, options.cases):
        if not case.is_built:
            case.folder.mkdir(parents=True, exist_ok=True)
            BUILDERS[case.name](case, options.data)
        print(case.folder)


if __name__ == "__main__":
    main()
