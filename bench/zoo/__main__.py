"""Builds cases from public, trained models and a folder of labelled data, and prints where each lies."""

import argparse
from collections.abc import Callable
from functools import partial
from pathlib import Path

from bench.cases import DECODERS, NAMES, Case
from bench.zoo import audio, decoders, files, images, text

BUILDERS: dict[str, Callable[[Case, Path], None]] = {
    "resnet18": partial(images.resnet, dynamo=False),
    "resnet50": partial(images.resnet, dynamo=True),
    "efficientnet": images.efficientnet,
    "vit": images.vit,
    "ocr": images.ocr,
    "detr": images.detr,
    "magika": lambda case, _: files.magika(case),
    "minilm": text.minilm,
    "distilbert": text.distilbert,
    "distilgpt2": text.distilgpt2,
    "smollm2": decoders.smollm2,
    "whisper": lambda case, _: audio.whisper(case),
    "silero": lambda case, _: audio.silero(case, "silero_vad.onnx"),
    "silero-op15": lambda case, _: audio.silero(case, "silero_vad_16k_op15.onnx"),
    "silero-sequence": lambda case, _: audio.silero_sequence(case),
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="bench/run zoo", description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of photos and text that docs/benchmarks.md describes")
    parser.add_argument("--cases", nargs="+", choices=NAMES + DECODERS, default=NAMES + DECODERS)
    options = parser.parse_args()
    for case in map(Case, options.cases):
        if not case.is_built:
            case.folder.mkdir(parents=True, exist_ok=True)
            BUILDERS[case.name](case, options.data)
        print(case.folder, flush=True)


if __name__ == "__main__":
    main()
