"""Benchmarks that come in parts: each part is a table whose rows pass, or say why they fail."""

import argparse
import contextlib
import statistics
import sys
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass, field

from bench import output, race
from bench.cases import Case
from examples.client import Json


@dataclass
class Row:
    name: str
    figures: Json = field(default_factory=dict)
    failures: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def require(self, holds: bool, failure: str) -> None:
        if not holds:
            self.failures.append(failure)

    @contextlib.contextmanager
    def attempt(self, what: str) -> Iterator[None]:
        """Makes a failure of any exception. ONNX Runtime's have no narrower class in common."""
        output.progress(f"{self.name}: {what}")
        try:
            yield
        except Exception as error:
            self.failures.append(f"{what}: {output.one_line(error)}")


@dataclass(frozen=True)
class Mean:
    """A last row, with the geometric mean of each row's `ratio`."""

    most: float
    without: tuple[str, ...] = ()

    def row(self, rows: list[Row]) -> Row:
        ratios = [row.figures["ratio"] for row in rows if "ratio" in row.figures and row.name not in self.without]
        mean = Row(f"geometric mean of {len(ratios)}")
        mean.notes = [f"leaves out {row.name}" for row in rows if row.name in self.without]
        if ratios:
            mean.figures["ratio"] = statistics.geometric_mean(ratios) if all(ratios) else 0
            mean.require(mean.figures["ratio"] <= self.most, f"over {self.most}x")
        return mean


@dataclass(frozen=True)
class Part:
    title: str
    check: Callable[[Case, argparse.Namespace], Iterator[Row]]
    columns: dict[str, tuple[str, str]]  # For each figure, its heading and its format.
    mean: Mean | None = None

    def rows(self, cases: list[Case], options: argparse.Namespace) -> list[Row]:
        rows = [row for case in cases for row in self.check(case, options)]
        return [*rows, self.mean.row(rows)] if self.mean else rows

    def cells(self, row: Row) -> list[str]:
        figures = [output.figure(row.figures.get(key), form) for key, (_, form) in self.columns.items()]
        return [row.name, *figures, "FAILS" if row.failures else "passes" if row.figures else "-"]

    def report(self, rows: list[Row]) -> None:
        header = ["Model", *(heading for heading, _ in self.columns.values()), "Verdict"]
        output.table(self.title, header, map(self.cells, rows))
        output.notes(f"{row.name}: {line}" for row in rows for line in row.failures + row.notes)
        sys.stdout.flush()


def run(parts: dict[str, Part], cases: list[Case], options: argparse.Namespace) -> None:
    """Reports those of `options.parts`, and exits with status 1 if a row fails."""
    results = {}
    for name in options.parts:
        results[name] = parts[name].rows(cases, options)
        parts[name].report(results[name])
    output.finish({name: list(map(asdict, rows)) for name, rows in results.items()}, race.quantd_isa(), options.json)
    sys.exit(int(any(row.failures for rows in results.values() for row in rows)))
