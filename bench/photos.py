"""Quantizes a classifier as int8 from a zip of the JPEGs that its calib.npz was made of, and compares the results."""

import argparse
import functools
import zipfile
from collections.abc import Iterator

import numpy as np

from bench import checks, jobs
from bench.cases import Case
from bench.checks import Part, Row
from bench.lab import INT8, Lab, digest, make_parser, quantd_build

# What bench/zoo/images.py does to each photo.
PREPROCESS = {"crop": 224, "mean": [0.485, 0.456, 0.406], "std": [0.229, 0.224, 0.225]}
CASES = ["resnet18", "resnet50"]
MOST_EXTRA_ERROR = 1.1


def check(case: Case, options: argparse.Namespace) -> Iterator[Row]:
    lab = Lab(case, options)
    folder = options.data / "imagenet-calib"
    photos = sorted(folder.glob("*.jpg"))
    calibrated = len(np.load(case.data("calib"))["pixel_values"])
    plain = lab.int8()
    want = lab.in_ort(plain.model)
    yield Row(f"{case.name}, calib.npz", {"top1": want.task, "kl": want.kl, "seconds": plain.seconds})

    for count in (calibrated, len(photos)):
        row = Row(f"{case.name}, a zip of {count} JPEGs")
        with row.attempt("quantizing"):
            packed, result = (lab.folder / f"photos-{count}.{suffix}" for suffix in ("zip", "onnx"))
            with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as archive:
                for path in [*photos[:count], *folder.glob("*.tsv")]:
                    archive.write(path, path.relative_to(options.data))
            job = functools.partial(lab.quantize, INT8 | {"preprocess": PREPROCESS}, packed, result)
            cost = lab.once(result.stem, [quantd_build(), options.threads], job)
            got = lab.in_ort(result)
            same = "yes" if digest(result) == digest(plain.model) else "no"
            row.figures = {"top1": got.task, "kl": got.kl, "seconds": cost["seconds"], "same": same}
            row.require(got.error <= MOST_EXTRA_ERROR * want.error, f"over {MOST_EXTRA_ERROR} times the error")
        yield row


COLUMNS = {"top1": ("Top-1", ".1f"), "kl": ("KL", ".5f"), "seconds": ("Job s", ".1f"), "same": ("Same bytes", "s")}
PARTS = {"photos": Part("int8 from photos, scored in ONNX Runtime", check, COLUMNS)}


def main() -> None:
    parser = make_parser("photos", __doc__, PARTS, CASES)
    options = parser.parse_args()
    if not options.data:
        parser.error("name the data folder, which has the photos")
    checks.run(PARTS, jobs.get_cases(options), options)


if __name__ == "__main__":
    main()
