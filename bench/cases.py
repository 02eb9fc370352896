"""A case is a folder of the zoo: a real model, its data, and how its task is scored.

model.onnx   the source model            calib.npz  calibration samples
eval.npz     other samples, with labels  one.npz    the feed that latency is measured on
task.json    the metric, and the number of samples in one feed
"""

import json
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

# Spelled here as in examples.client, which the environment that exports models has no packages for.
Feed = dict[str, NDArray[Any]]

NAMES = ["resnet18", "resnet50", "minilm", "distilbert"]


@dataclass(frozen=True)
class Case:
    name: str

    @property
    def folder(self) -> Path:
        return Path(os.environ["QD_LAB"], "zoo", self.name)

    @property
    def model(self) -> Path:
        return self.folder / "model.onnx"

    @property
    def is_built(self) -> bool:
        return (self.folder / "task.json").exists()

    @property
    def task(self) -> dict[str, Any]:
        return dict(json.loads((self.folder / "task.json").read_text()))

    def data(self, part: str) -> Path:
        return self.folder / f"{part}.npz"

    def result(self, recipe: str) -> Path:
        return self.folder / f"{recipe}.onnx"

    def feeds(self, part: str) -> Iterator[Feed]:
        with np.load(self.data(part)) as file:
            arrays = {name: file[name] for name in file if name != "labels"}
        step = self.task["batch"]
        for start in range(0, len(next(iter(arrays.values()))), step):
            yield {name: array[start : start + step] for name, array in arrays.items()}

    def save(self, metric: str, calibration: Feed, evaluation: Feed) -> None:
        one = {name: array[:1] for name, array in calibration.items()}
        for part, arrays in (("calib", calibration), ("eval", evaluation), ("one", one)):
            np.savez(self.data(part), allow_pickle=False, **arrays)
        # Written last: its presence marks a finished case.
        (self.folder / "task.json").write_text(json.dumps({"metric": metric, "batch": 1}))
