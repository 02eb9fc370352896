"""Measures what each technique of int8 gains: the error in ONNX Runtime without it, and with each calibrator.

An error is KL where there is one, else the noise's share of the signal.
"""

import argparse
from collections.abc import Iterator

from bench import checks, jobs
from bench.cases import Case
from bench.checks import Part, Row
from bench.lab import INT8, CommandError, Lab, make_parser
from examples.client import Json

TECHNIQUES = ["smoothing", "equalising", "compensation", "bias-correction"]
CALIBRATORS = ["minmax", "percentile", "entropy", "mse"]


def compare(lab: Lab, variants: dict[str, Json]) -> Row:
    """Each variant's error over that of the default config."""
    row = Row(lab.case.name)
    with row.attempt("the default"):
        row.figures = {"samples": len(lab.feeds), "error": lab.in_ort(lab.int8().model).error}
    for name, change in variants.items() if row.figures else ():
        with row.attempt(name):
            try:
                job = lab.job(f"int8-{name}", INT8 | change)
            except CommandError as error:
                if f"'{name}'" not in str(error):
                    raise
                row.notes.append(f"quantd refuses {name}")
            else:
                row.figures[name] = lab.in_ort(job.model).error / row.figures["error"]
    return row


def check_skips(case: Case, options: argparse.Namespace) -> Iterator[Row]:
    yield compare(Lab(case, options), {name: {"skip": [name]} for name in options.techniques})


def check_calibrators(case: Case, options: argparse.Namespace) -> Iterator[Row]:
    yield compare(Lab(case, options), {name: {"calibrator": name} for name in options.calibrators})


def columns(names: list[str]) -> dict[str, tuple[str, str]]:
    return {"samples": ("Samples", "d"), "error": ("Default error", ".3g")} | {name: (name, ".2f") for name in names}


PARTS = {
    "skip": Part("Error of int8 without a technique, over the default's", check_skips, columns(TECHNIQUES)),
    "calibrator": Part("Error of int8 with a calibrator, over the default's", check_calibrators, columns(CALIBRATORS)),
}


def main() -> None:
    parser = make_parser("techniques", __doc__, PARTS)
    parser.add_argument("--techniques", nargs="+", choices=TECHNIQUES, default=TECHNIQUES)
    parser.add_argument("--calibrators", nargs="+", choices=CALIBRATORS, default=CALIBRATORS)
    options = parser.parse_args()
    checks.run(PARTS, jobs.get_cases(options), options)


if __name__ == "__main__":
    main()
