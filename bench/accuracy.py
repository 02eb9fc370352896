"""Sends real models through POST /quantize as int8, and scores source and result in ONNX Runtime and in quantd.

Every error is measured against the source's outputs in ONNX Runtime, on samples that calibration never saw.
"""

import argparse
import itertools
from dataclasses import asdict, dataclass
from datetime import datetime
from pathlib import Path

from bench import jobs, output, race
from bench.cases import MAIN, Case
from bench.score import Score, score, source_outputs
from examples.client import Client, local_service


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


def measure(client: Client, case: Case, limit: int | None) -> Result:
    job = jobs.quantize(client, case)
    result = case.result(jobs.RECIPE)
    feeds = list(itertools.islice(case.feeds("eval"), limit))

    def in_ort(model: Path) -> Score:
        session = race.ort_session(model)
        return score(case, feeds, (session.run(None, feed)[0] for feed in feeds))

    def in_quantd(served: str) -> Score:
        return score(case, feeds, (client.infer(served, feed)[0] for feed in feeds))

    output.progress(f"{case.name}: scoring {len(feeds)} samples")
    return Result(
        case.name,
        case.task["metric"],
        len(feeds),
        case.model.stat().st_size,
        result.stat().st_size,
        (datetime.fromisoformat(job["finished_at"]) - datetime.fromisoformat(job["started_at"])).total_seconds(),
        jobs.checker_error(result),
        source_in_ort=score(case, feeds, source_outputs(case, feeds)),
        source_in_quantd=in_quantd(client.upload_model(case.model)),
        result_in_ort=in_ort(result),
        result_in_quantd=in_quantd(job["result"]["model"]),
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


def task_cell(ours: Score, source: Score) -> str:
    """Without labels, the source's answers stand in for them."""
    if ours.task is not None and source.task is not None:
        return f"{ours.task:.1f} ({ours.task - source.task:+.1f})"
    return "-" if ours.agreement is None else f"{ours.agreement:.1f}% agree"


def score_row(result: Result) -> list[str]:
    source = result.source_in_ort
    row = [f"{result.case} ({result.metric}, {result.samples} samples)", output.figure(source.task, ".1f")]
    for ours in (result.result_in_ort, result.result_in_quantd):
        error = f"{ours.sqnr_db:.1f} dB" + ("" if ours.kl is None else f", KL {ours.kl:.4f}")
        row += [task_cell(ours, source), error]
    return row


def float_row(result: Result) -> list[str]:
    scores = [output.figure(each.task, ".1f") for each in (result.source_in_ort, result.source_in_quantd)]
    return [result.case, *scores, f"{result.source_in_quantd.sqnr_db:.0f} dB"]


def report(results: list[Result]) -> None:
    header = ["Model", "Source MB", "Result MB", "Share", "onnx.checker", "Job s"]
    output.table("The int8 results", header, map(file_row, results))
    header = ["Model", "Source", "Result in ORT", "Error", "Result in quantd", "Error"]
    output.table("Their task scores", header, map(score_row, results))
    header = ["Model", "Score in ORT", "Score in quantd", "quantd's SQNR against ORT"]
    output.table("The float sources", header, map(float_row, results))


def main() -> None:
    parser = argparse.ArgumentParser(prog="bench/run accuracy", description=__doc__)
    jobs.add_options(parser, MAIN)
    jobs.add_limit(parser)
    output.add_options(parser)
    options = parser.parse_args()

    results = []
    for case in jobs.get_cases(options):
        # A service for each, so that the models of earlier cases are not kept in memory.
        with local_service() as client:
            results.append(measure(client, case, options.limit))
    report(results)
    output.finish({"results": [asdict(result) for result in results]}, race.quantd_isa(), options.json)


if __name__ == "__main__":
    main()
