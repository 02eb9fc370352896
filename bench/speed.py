"""Times each int8 result in quantd against the fastest of ONNX Runtime's int8 recipes in ONNX Runtime.

A recipe competes however inaccurate its result is. The float source, and quantd's result in ONNX Runtime, run too.
"""

import argparse
from dataclasses import asdict, dataclass

from bench import jobs, output, race, rivals
from bench.cases import Case
from examples.client import local_service


@dataclass(frozen=True)
class Result:
    case: str
    threads: int
    best_recipe: str
    speedup: float
    median_ms: dict[str, float]  # By entrant.


def measure(case: Case, threads: int, options: argparse.Namespace) -> Result:
    ours, inputs = case.result(jobs.RECIPE), case.data("one")
    timers = {
        "source in ORT": race.ort_timer(case.model, inputs, threads),
        "source in quantd": race.quantd_timer(case.model, inputs, threads),
        "result in ORT": race.ort_timer(ours, inputs, threads),
        "result in quantd": race.quantd_timer(ours, inputs, threads),
    } | {recipe: race.ort_timer(rivals.get(case, recipe), inputs, threads) for recipe in options.recipes}
    output.progress(f"{case.name}: timing on {output.count(threads, 'thread')}")
    ms = race.race(timers, options.rounds, options.seconds)
    best = min(options.recipes, key=ms.__getitem__)
    return Result(case.name, threads, best, ms[best] / ms["result in quantd"], ms)


def report(results: list[Result]) -> None:
    output.table(
        "int8 latency in milliseconds",
        ["Model", "Threads", "quantd", "ORT's fastest", "Its recipe", "Speed-up"],
        [
            [
                result.case,
                str(result.threads),
                f"{result.median_ms['result in quantd']:.2f}",
                f"{result.median_ms[result.best_recipe]:.2f}",
                result.best_recipe,
                f"**{result.speedup:.2f}x**",
            ]
            for result in results
        ],
    )
    output.table(
        "Every entrant, in milliseconds",
        ["Entrant", *(f"{result.case}, {result.threads}" for result in results)],
        [[entrant, *(f"{result.median_ms[entrant]:.2f}" for result in results)] for entrant in results[0].median_ms],
    )


def main() -> None:
    parser = argparse.ArgumentParser(prog="bench/run speed", description=__doc__)
    jobs.add_options(parser)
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
    results = [measure(case, threads, options) for case in cases for threads in options.threads]
    report(results)
    isa = race.quantd_isa(cases[0].result(jobs.RECIPE), cases[0].data("one"))
    output.finish({"results": [asdict(result) for result in results]}, isa, options.json)


if __name__ == "__main__":
    main()
