"""Judges `precision: auto`: with no config, and with budgets below the error of plain int8.

An error is KL where there is one, else the noise's share of the signal, in ONNX Runtime on the evaluation set. A row
that misses a target says so, and makes the exit status 1.
"""

import argparse
import math
import tempfile
from collections.abc import Iterator
from pathlib import Path

from bench import checks, jobs, race
from bench.baseline import Baseline
from bench.cases import MAIN, Case
from bench.checks import Part, Row
from bench.lab import Job, Lab, make_parser
from bench.score import Score
from examples.client import Json

DEFAULT_MIN_SQNR_DB = 20
DEFAULT_MAX_KL = 0.02
MAX_LOSS_POINTS = 1
MAX_PERPLEXITY_RISE_PERCENT = 2.5

MAX_JOB_TIME_RATIO = 4
TIMING_NOISE = 1.02
TIGHTENED = ["efficientnet", "ocr", "vit", "distilgpt2"]


def note_verdict(row: Row, job: Job) -> None:
    if not job.report["budget"]["met"]:
        row.notes.append("the job itself ended with its budget not met")


def judge_task(row: Row, lab: Lab, ours: Score) -> None:
    """Without labels, the source's answers stand in for them."""
    source = lab.source_score().task if ours.task is not None else None
    most: float = MAX_LOSS_POINTS
    if ours.task is None or source is None:
        if ours.agreement is None:
            return
        loss, unit = 100 - ours.agreement, "% disagree"
    elif lab.case.task["metric"] == "perplexity":
        loss, unit, most = 100 * (ours.task / source - 1), "%", MAX_PERPLEXITY_RISE_PERCENT
    else:
        loss, unit = source - ours.task, "points"
    row.figures |= {"source_task": source, "task": ours.task, "loss": loss, "loss_unit": unit}
    row.require(loss < most, f"the task score's loss is not under {most}")


def check_default(case: Case, options: argparse.Namespace) -> Iterator[Row]:
    row, lab = Row(case.name), Lab(case, options)
    with row.attempt("no config"):
        job = lab.job("auto", {})
        note_verdict(row, job)
        ours = lab.in_ort(job.model)
        row.figures = {"samples": len(lab.feeds), "sqnr_db": ours.sqnr_db, "kl": ours.kl}
        row.figures |= {"precisions": job.precisions, "seconds": job.seconds}
        row.require(ours.sqnr_db >= DEFAULT_MIN_SQNR_DB, f"under {DEFAULT_MIN_SQNR_DB} dB")
        row.require((ours.kl or 0) <= DEFAULT_MAX_KL, f"KL over {DEFAULT_MAX_KL}")
        judge_task(row, lab, ours)
        row.figures |= lab.race("auto", {"source_ms": case.model, "ms": job.model}, in_quantd=True)
        row.figures["speedup"] = row.figures["source_ms"] / row.figures["ms"]
        row.require(row.figures["speedup"] > 1, "no faster than the source")
    yield row


def budget_for(error: float, plain: Score) -> Json:
    return {"min_sqnr_db": -10 * math.log10(error)} if plain.kl is None else {"max_kl": error}


def search_within(row: Row, lab: Lab, divisor: int) -> Job:
    plain = lab.in_ort(lab.int8().model)
    budget = plain.error / divisor
    job = lab.job(f"auto-{divisor}", {"budget": budget_for(budget, plain)})
    note_verdict(row, job)
    error, time_ratio = lab.in_ort(job.model).error, job.seconds / lab.int8().seconds
    row.figures = {"samples": len(lab.feeds), "budget": budget, "error": error, "precisions": job.precisions}
    row.figures |= {"seconds": job.seconds, "time_ratio": time_ratio}
    row.require(error <= budget, "over the budget")
    row.require(time_ratio <= MAX_JOB_TIME_RATIO, f"the job took over {MAX_JOB_TIME_RATIO}x the int8 job's time")
    return job


def race_baseline(row: Row, baseline: Baseline, job: Job) -> None:
    lab, count = baseline.lab, baseline.fewest(row.figures["budget"])
    row.figures |= {"reverted": count, "layers": len(baseline.ranking), "baseline_error": baseline.errors[count]}
    with tempfile.TemporaryDirectory(dir=lab.folder) as scratch:
        models = {"ms": job.model, "baseline_ms": baseline.model(count, Path(scratch))}
        row.figures |= lab.race(job.model.stem, models, in_quantd=True)
    row.figures["ratio"] = row.figures["ms"] / row.figures["baseline_ms"]
    row.require(row.figures["ratio"] <= TIMING_NOISE, "slower than the baseline")


def check_budgets(case: Case, options: argparse.Namespace) -> Iterator[Row]:
    if case.name not in options.tightened:
        return
    lab, baseline = Lab(case, options), None
    for divisor in options.divisors:
        row = Row(f"{case.name}, 1/{divisor}")
        with row.attempt("searching"):
            job = search_within(row, lab, divisor)
            if options.baseline:
                baseline = baseline or Baseline(lab)
                race_baseline(row, baseline, job)
        yield row


PARTS = {
    "default": Part(
        "With no config",
        check_default,
        {
            "samples": ("Samples", "d"),
            "sqnr_db": ("dB", ".1f"),
            "kl": ("KL", ".3g"),
            "source_task": ("Source's score", ".1f"),
            "loss": ("Loss", ".2f"),
            "loss_unit": ("In", "s"),
            "precisions": ("Layers", "s"),
            "seconds": ("Job s", ".0f"),
            "source_ms": ("Source ms", ".2f"),
            "ms": ("Result ms", ".2f"),
            "speedup": ("Speed-up", ".2f"),
        },
    ),
    "budgets": Part(
        "With a share of the int8 error as the budget",
        check_budgets,
        {
            "samples": ("Samples", "d"),
            "budget": ("Budget", ".3g"),
            "error": ("Error", ".3g"),
            "precisions": ("Layers", "s"),
            "time_ratio": ("Job over int8's", ".1f"),
            "ms": ("ms", ".2f"),
            "baseline_ms": ("Baseline ms", ".2f"),
            "reverted": ("It reverts", "d"),
            "baseline_error": ("Its error", ".3g"),
            "ratio": ("Ratio", ".2f"),
        },
    ),
}


def main() -> None:
    parser = make_parser("search", __doc__, PARTS)
    parser.add_argument(
        "--tightened",
        nargs="+",
        choices=MAIN,
        default=TIGHTENED,
        metavar="CASE",
        help="the cases of the part `budgets` (default: %(default)s)",
    )
    parser.add_argument(
        "--divisors", type=int, nargs="+", default=[2, 4, 8], metavar="N", help="of the int8 error (default: 2 4 8)"
    )
    parser.add_argument("--no-baseline", dest="baseline", action="store_false", help="leave out reverting layers")
    race.add_turns(parser, seconds=0.5)
    options = parser.parse_args()
    if min(options.divisors) < 1:
        parser.error("--divisors must be at least 1")
    checks.run(PARTS, jobs.get_cases(options), options)


if __name__ == "__main__":
    main()
