"""Sends real models through POST /quantize as int8, and scores source and result in ONNX Runtime and in quantd.

Every error is measured against the source's outputs in ONNX Runtime, on labelled samples that calibration never saw.
"""

import argparse
import itertools
from collections.abc import Callable
from dataclasses import asdict, dataclass
from datetime import datetime
from functools import partial
from pathlib import Path

import numpy as np
import onnx

from bench import jobs, output, race
from bench.cases import Case
from bench.score import METRICS, Score
from examples.client import Array, Client, Feed, local_service

Run = Callable[[Feed], list[Array]]


@dataclass(frozen=True)
class Result:
    case: str
    metric: str
    samples: int
    source_bytes: int
    result_bytes: int
    job_seconds: float
    checker_error: str | None
    source_in_ort: Score
    source_in_quantd: Score
    result_in_ort: Score
    result_in_quantd: Score


def checker_error(model: Path) -> str | None:
    try:
        onnx.checker.check_model(model, full_check=True)
    except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError) as error:
        return str(error)
    return None


def first_outputs(run: Run, feeds: list[Feed]) -> list[Array]:
    """Of an output that has a vector for each token, only the real tokens are kept."""
    outputs = [run(feed)[0] for feed in feeds]
    if outputs[0].ndim < 3:
        return outputs
    return [array[feed["attention_mask"] != 0] for array, feed in zip(outputs, feeds, strict=True)]


def in_ort(model: Path) -> Run:
    return partial(race.ort_session(model).run, None)


def measure(client: Client, case: Case, limit: int | None) -> Result:
    job = jobs.quantize(client, case)
    result = case.result(jobs.RECIPE)
    feeds = list(itertools.islice(case.feeds("eval"), limit))
    labels = np.load(case.data("eval"))["labels"][: len(feeds)]

    output.progress(f"{case.name}: scoring {len(feeds)} samples")
    want = first_outputs(in_ort(case.model), feeds)
    judge = partial(METRICS[case.task["metric"]], want=want, labels=labels)
    return Result(
        case.name,
        case.task["metric"],
        len(feeds),
        case.model.stat().st_size,
        result.stat().st_size,
        (datetime.fromisoformat(job["finished_at"]) - datetime.fromisoformat(job["started_at"])).total_seconds(),
        checker_error(result),
        source_in_ort=judge(want),
        source_in_quantd=judge(first_outputs(partial(client.infer, client.upload_model(case.model)), feeds)),
        result_in_ort=judge(first_outputs(in_ort(result), feeds)),
        result_in_quantd=judge(first_outputs(partial(client.infer, job["result"]["model"]), feeds)),
    )


def file_row(result: Result) -> list[str]:
    sizes = [f"{size / 1e6:.1f}" for size in (result.source_bytes, result.result_bytes)]
    verdict = "FAILS" if result.checker_error else "passes"
    return [
        result.case,
        *sizes,
        f"{result.result_bytes / result.source_bytes:.1%}",
        verdict,
        f"{result.job_seconds:.0f}",
    ]


def score_row(result: Result) -> list[str]:
    source = result.source_in_ort.task
    row = [f"{result.case} ({result.metric}, {result.samples} samples)", f"{source:.1f}"]
    for score in (result.result_in_ort, result.result_in_quantd):
        error = f"{score.sqnr_db:.1f} dB" + ("" if score.kl is None else f", KL {score.kl:.4f}")
        row += [f"{score.task:.1f} ({score.task - source:+.1f})", error]
    return row


def float_row(result: Result) -> list[str]:
    ours = result.source_in_quantd
    return [result.case, f"{result.source_in_ort.task:.1f}", f"{ours.task:.1f}", f"{ours.sqnr_db:.0f} dB"]


def report(results: list[Result]) -> None:
    header = ["Model", "Source MB", "Result MB", "Share", "onnx.checker", "Job s"]
    output.table("The int8 results", header, map(file_row, results))
    header = ["Model", "Source", "Result in ORT", "Error", "Result in quantd", "Error"]
    output.table("Their task scores", header, map(score_row, results))
    header = ["Model", "Score in ORT", "Score in quantd", "quantd's SQNR against ORT"]
    output.table("The float sources", header, map(float_row, results))


def main() -> None:
    parser = argparse.ArgumentParser(prog="bench/run accuracy", description=__doc__)
    jobs.add_options(parser)
    parser.add_argument("--limit", type=int, metavar="N", help="score only the first N samples, an even number")
    output.add_options(parser)
    options = parser.parse_args()
    if options.limit is not None and (options.limit < 4 or options.limit % 2):
        parser.error("--limit must be even and at least 4, since sentences are scored in pairs")

    cases = jobs.get_cases(options)
    with local_service() as client:
        results = [measure(client, case, options.limit) for case in cases]
    report(results)
    isa = race.quantd_isa(cases[0].result(jobs.RECIPE), cases[0].data("one"))
    output.finish({"results": [asdict(result) for result in results]}, isa, options.json)


if __name__ == "__main__":
    main()
