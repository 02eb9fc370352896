"""Runs NNCF or OpenVINO for `bench/run peers`, in the environment that has them."""

import argparse
import contextlib
import itertools
import json
import logging
import pickle
import re
import sys
import time
from pathlib import Path

from bench.cases import Case


def quantize(options: argparse.Namespace) -> None:
    """Prints the job's seconds, without the imports, and its peak memory, with Python and the calibration set."""
    import nncf
    import onnx

    from bench.opset import load_source

    logging.disable(logging.WARNING)
    kind = nncf.ModelType.TRANSFORMER if options.recipe == "nncf-transformer" else None
    start = time.perf_counter()
    with contextlib.redirect_stdout(sys.stderr):
        feeds = list(options.case.feeds("calib"))
        model = nncf.quantize(load_source(options.case), nncf.Dataset(feeds), subset_size=len(feeds), model_type=kind)
        onnx.save(model, options.result)
    seconds = time.perf_counter() - start
    peak_kib = int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0])
    print(json.dumps({"seconds": seconds, "peak_mib": peak_kib / 1024, "version": nncf.__version__}))


def infer(options: argparse.Namespace) -> None:
    """Pickles the model's first output for each feed to standard output."""
    import openvino as ov

    feeds = list(itertools.islice(options.case.feeds("eval"), options.samples))
    core = ov.Core()
    graph = core.read_model(options.model)
    graph.reshape({name: list(array.shape) for name, array in feeds[0].items()})
    # Without the hint, a CPU that has bfloat16 computes the float layers in it.
    config = {"INFERENCE_NUM_THREADS": options.threads, "INFERENCE_PRECISION_HINT": "f32"}
    request = core.compile_model(graph, "CPU", config).create_infer_request()
    for feed in feeds:
        pickle.dump(request.infer(feed)[0], sys.stdout.buffer)
        sys.stdout.buffer.flush()


def main() -> None:
    parser = argparse.ArgumentParser(prog="bench/run peer", description=__doc__)
    commands = parser.add_subparsers(required=True)
    nncf = commands.add_parser("nncf", help="quantize a case")
    nncf.set_defaults(run=quantize)
    nncf.add_argument("case", type=Case)
    nncf.add_argument("recipe", choices=["nncf", "nncf-transformer"])
    nncf.add_argument("result", type=Path)
    openvino = commands.add_parser("openvino", help="run a model on a case's first evaluation samples")
    openvino.set_defaults(run=infer)
    openvino.add_argument("case", type=Case)
    openvino.add_argument("model", type=Path)
    openvino.add_argument("samples", type=int)
    openvino.add_argument("threads", type=int)
    options = parser.parse_args()
    options.run(options)


if __name__ == "__main__":
    main()
