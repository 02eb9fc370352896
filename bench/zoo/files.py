"""The case that takes the bytes of files."""

import shutil
import sys
from collections import defaultdict
from pathlib import Path

import numpy as np

from bench.cases import Case
from bench.zoo.sources import packaged

END_BYTES = 1024
FILES_OF_A_KIND = 16
LARGEST_BYTES = 1 << 20


def assorted_files() -> list[Path]:
    """A few files with each suffix that this Python environment has."""
    by_suffix = defaultdict(list)
    for path in sorted(Path(sys.prefix).rglob("*")):
        if path.is_file() and 2 * END_BYTES < path.stat().st_size < LARGEST_BYTES:
            by_suffix[path.suffix].append(path)
    return [path for paths in by_suffix.values() for path in paths[:: len(paths) // FILES_OF_A_KIND + 1]]


def magika(case: Case) -> None:
    """A classifier of file types, from TensorFlow. It reads both ends of a file."""
    shutil.copyfile(packaged("magika", "magika/models/standard_v3_3/model.onnx"), case.model)
    contents = (path.read_bytes() for path in assorted_files())
    rows = np.array([list(content[:END_BYTES] + content[-END_BYTES:]) for content in contents], np.int32)
    rows = np.random.default_rng(0).permutation(rows)
    split = min(256, len(rows) // 2)
    case.save("probabilities", {"bytes": rows[:split]}, {"bytes": rows[split : split + 500]})
