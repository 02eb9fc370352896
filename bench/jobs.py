"""What the benchmarks on real models start from: the cases, and quantd's int8 result for each."""

import argparse
import subprocess
import sys
from pathlib import Path

import onnx

from bench import output
from bench.cases import Case
from examples.client import Client, Json, local_service

RECIPE = "quantd-int8"


def add_options(parser: argparse.ArgumentParser, names: list[str]) -> None:
    parser.add_argument("data", type=Path, nargs="?", help="the folder of photos and text; needed to build a case")
    parser.add_argument("--cases", nargs="+", choices=names, default=names)


def add_limit(parser: argparse.ArgumentParser) -> None:
    def sample_count(text: str) -> int:
        if int(text) < 4 or int(text) % 2:
            raise argparse.ArgumentTypeError("must be even and at least 4, since sentences are scored in pairs")
        return int(text)

    parser.add_argument("--limit", type=sample_count, metavar="N", help="score only the first N samples")


def get_cases(options: argparse.Namespace) -> list[Case]:
    """Builds those that the zoo lacks."""
    cases = [Case(name) for name in options.cases]
    if missing := [case.name for case in cases if not case.is_built]:
        if not (options.data and options.data.is_dir()):
            sys.exit(f"name the data folder, to build {', '.join(missing)} from; docs/benchmarks.md describes it")
        command = [str(Path(__file__).with_name("run")), "zoo", str(options.data), "--cases", *missing]
        subprocess.run(command, stdout=sys.stderr, check=True)
    return cases


def quantize(client: Client, case: Case) -> Json:
    """Sends the case through POST /quantize, keeps the result and the report in its folder, and returns the job."""
    output.progress(f"{case.name}: POST /quantize")
    job = client.quantize(case.model, case.data("calib"), {"precision": "int8"}, watch=lambda _: None)
    case.result(RECIPE).write_bytes(client.call("GET", f"/jobs/{job['id']}/model").content)
    (case.folder / f"{RECIPE}-report.json").write_bytes(client.call("GET", f"/jobs/{job['id']}/report").content)
    return job


def get_quantized_cases(options: argparse.Namespace) -> list[Case]:
    """Each has its int8 result: a new one or, with --reuse, the last."""
    cases = get_cases(options)
    with local_service() as client:
        for case in cases:
            if not (options.reuse and case.result(RECIPE).exists()):
                quantize(client, case)
    return cases


def checker_error(model: Path) -> str | None:
    try:
        onnx.checker.check_model(model, full_check=True)
    except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError) as error:
        return output.one_line(error)
    return None
