"""How benchmarks report: Markdown, then JSON, on standard output; progress on standard error."""

import argparse
import json
import os
import platform
import re
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path

import onnxruntime as ort

from examples.client import Json

ORT_VERSION: str = ort.__version__


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", type=Path, metavar="FILE", help="write the JSON there, not after the tables")


def progress(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def table(title: str, header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """Prints a table whose first column holds names and whose others hold figures."""
    lines = [header, *rows]
    widths = [max(4, *map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * widths[0], *("-" * (width - 1) + ":" for width in widths[1:])])
    print(f"\n### {title}\n")
    for name, *figures in lines:
        print("|", " | ".join([name.ljust(widths[0]), *map(str.rjust, figures, widths[1:])]), "|")


def notes(lines: Iterable[str]) -> None:
    """Prints under a table what its cells have no room for."""
    if text := "\n".join(f"- {line}" for line in lines):
        print(f"\n{text}")


def figure(value: float | None, form: str) -> str:
    return "-" if value is None else format(value, form)


def one_line(error: Exception) -> str:
    return " ".join(str(error).split()) or type(error).__name__


def count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def finish(results: Json, isa: str, destination: Path | None) -> None:
    """Says what the figures were measured on, and writes them all as JSON."""
    model_name = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    cpu = model_name[1] if model_name else platform.machine()
    cores = len(os.sched_getaffinity(0))
    print(f"\nMeasured on {count(cores, 'core')} of {cpu}; quantd on {isa}; ONNX Runtime {ORT_VERSION}.")
    text = json.dumps({"machine": {"cpu": cpu, "cores": cores, "isa": isa, "onnxruntime": ORT_VERSION}} | results)
    if destination:
        destination.write_text(text + "\n")
    else:
        print(f"\n{text}")
