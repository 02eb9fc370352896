"""Times each int8 result in quantd against the fastest of ONNX Runtime's int8 recipes in ONNX Runtime.

A recipe competes however inaccurate its result is. The float source, and quantd's result in ONNX Runtime, run too.
"""

import argparse
from collections.abc import Iterator
from dataclasses import asdict, dataclass

from bench import jobs, output, race, rivals
from bench.cases import MAIN, Case
from examples.client import local_service


@dataclass(frozen=True)
class Result:
    case: str
    threads: int
    best_recipe: str | None  # None if they all failed.
    speedup: float | None
    median_ms: dict[str, float]  # By entrant.
    failed_recipes: dict[str, str]  # Why each failed.


def measure(case: Case, options: argparse.Namespace) -> Iterator[Result]:
    ours, inputs = case.result(jobs.RECIPE), case.data("one")
    theirs, failed = {}, {}
    for recipe in options.recipes:
        try:
            theirs[recipe] = rivals.get(case, recipe)
        except rivals.RecipeError as error:
            failed[recipe] = str(error)

    for threads in options.threads:
        timers = {
            "source in ORT": race.ort_timer(case.model, inputs, threads),
            "source in quantd": race.quantd_timer(case.model, inputs, threads),
            "result in ORT": race.ort_timer(ours, inputs, threads),
            "result in quantd": race.quantd_timer(ours, inputs, threads),
        } | {recipe: race.ort_timer(model, inputs, threads) for recipe, model in theirs.items()}
        output.progress(f"{case.name}: timing on {output.count(threads, 'thread')}")
        ms = race.race(timers, options.rounds, options.seconds)
        best = min(theirs, key=ms.__getitem__) if theirs else None
        yield Result(case.name, threads, best, ms[best] / ms["result in quantd"] if best else None, ms, failed)


def summary_row(result: Result) -> list[str]:
    ours = [result.case, str(result.threads), f"{result.median_ms['result in quantd']:.2f}"]
    if not result.best_recipe:
        return [*ours, "failed", "-", "-"]
    return [*ours, f"{result.median_ms[result.best_recipe]:.2f}", result.best_recipe, f"**{result.speedup:.2f}x**"]


def entrants_row(result: Result, entrants: list[str]) -> list[str]:
    times = ("failed" if each in result.failed_recipes else f"{result.median_ms[each]:.2f}" for each in entrants)
    return [result.case, str(result.threads), *times]


def report(results: list[Result]) -> None:
    header = ["Model", "Threads", "quantd", "ORT's fastest", "Its recipe", "Speed-up"]
    output.table("int8 latency in milliseconds", header, map(summary_row, results))
    entrants = [*results[0].median_ms, *results[0].failed_recipes]
    rows = [entrants_row(result, entrants) for result in results]
    output.table("Every entrant, in milliseconds", ["Model", "Threads", *entrants], rows)
    failures = {result.case: result.failed_recipes for result in results}
    output.notes(f"{case}, {recipe}: {why}" for case, failed in failures.items() for recipe, why in failed.items())


def main() -> None:
    parser = argparse.ArgumentParser(prog="bench/run speed", description=__doc__)
    jobs.add_options(parser, MAIN)
    parser.add_argument("--recipes", nargs="+", choices=rivals.RECIPES, default=list(rivals.RECIPES), metavar="RECIPE")
    parser.add_argument("--reuse", action="store_true", help="time quantd's last results, instead of making new ones")
    race.add_options(parser, seconds=0.5)
    output.add_options(parser)
    options = parser.parse_args()

    cases = jobs.get_cases(options)
    with local_service() as client:
        for case in cases:
            if not (options.reuse and case.result(jobs.RECIPE).exists()):
                jobs.quantize(client, case)
    results = [result for case in cases for result in measure(case, options)]
    report(results)
    output.finish({"results": [asdict(result) for result in results]}, race.quantd_isa(), options.json)


if __name__ == "__main__":
    main()
