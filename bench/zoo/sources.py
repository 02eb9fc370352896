"""Where models and samples come from: PyTorch's exporters, installed packages, and the data folder's tables."""

import csv
import importlib.metadata
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch

from bench.cases import Case, Feed


class Named(torch.nn.Module):  # type: ignore[misc]
    """Calls a Transformers model with named inputs, and keeps its first `outputs` outputs."""

    def __init__(self, model: Any, inputs: Sequence[str], outputs: int = 1, **options: Any) -> None:
        super().__init__()
        self.model = model
        self.inputs = inputs
        self.outputs = outputs
        self.options = options

    def forward(self, *inputs: Any) -> Any:
        return self.model(**dict(zip(self.inputs, inputs, strict=True)), **self.options)[: self.outputs]


def export(case: Case, module: Any, samples: Feed, outputs: Sequence[str] = ("logits",), dynamo: bool = False) -> None:
    """Exports with a free batch size and, for tokens, a free length. `dynamo` picks PyTorch's newer exporter."""
    axes = {name: {0: "batch"} | ({1: "length"} if array.dtype == np.int64 else {}) for name, array in samples.items()}
    options: dict[str, Any]
    if dynamo:
        free = tuple(dict.fromkeys(each, torch.export.Dim.DYNAMIC) for each in axes.values())
        shapes = (free,) if isinstance(module, Named) else free
        options = {"dynamic_shapes": shapes, "external_data": False, "verbose": False}
    else:
        options = {"dynamic_axes": axes | {name: {0: "batch"} for name in outputs}, "opset_version": 17}
    inputs = tuple(torch.from_numpy(array[:2]) for array in samples.values())
    names = {"input_names": list(samples), "output_names": list(outputs)}
    with torch.no_grad():
        torch.onnx.export(module.eval(), inputs, case.model, dynamo=dynamo, **names, **options)


def packaged(package: str, path: str) -> Path:
    """A file that an installed package ships, found without importing the package."""
    return Path(str(importlib.metadata.distribution(package).locate_file(path)))


def table(path: Path) -> list[dict[str, str]]:
    with path.open(encoding="utf-8") as file:
        return list(csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE))
