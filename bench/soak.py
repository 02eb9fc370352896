"""Keeps a service busy with many clients and jobs, and looks for errors, leaks and stalls.

Then, on a fresh service, it times a lone client with and without a running job. The exit status is 1 if a target is
missed.
"""

import argparse
import contextlib
import multiprocessing
import re
import sys
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from dataclasses import asdict, dataclass

import numpy as np

from bench import crowd, output, race, turns
from bench.serving import Connection, request_bytes
from examples.client import Client, Json, local_service

PROBE = b"GET /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n"
PROBE_PAUSE_SECONDS = 0.02
SAMPLES = 120
MOST_PROBE_MS, MOST_SLOWDOWN = 50, 2
MOST_GROWTH = 0.1  # From the second quarter of the run to the last. The first one warms up.
GAUGES = {"process_resident_memory_bytes": ("Memory, MiB", 1 << 20), "process_open_fds": ("Descriptors", 1)}


@dataclass(frozen=True)
class Trend:
    name: str
    quarters: list[float]  # The median of each.
    peak: float
    per_hour: float  # The slope of the last three quarters.

    @property
    def is_flat(self) -> bool:
        return self.quarters[3] <= self.quarters[1] * (1 + MOST_GROWTH)


def probe_ms(url: str, seconds: float) -> list[float]:
    """Runs in a process of its own, so that it never waits for the clients' turn at the interpreter."""
    times, deadline = [], time.monotonic() + seconds
    with contextlib.closing(Connection(Client(url))) as connection:
        while (start := time.monotonic()) < deadline:
            connection.ask(PROBE)
            times.append(1000 * (time.monotonic() - start))
            time.sleep(PROBE_PAUSE_SECONDS)
    return times


def watch(client: Client, seconds: float) -> list[Json]:
    """Scrapes the metrics at even steps."""
    samples, start = [], time.monotonic()
    for step in range(1, SAMPLES + 1):
        time.sleep(max(start + seconds * step / SAMPLES - time.monotonic(), 0))
        pairs = re.findall(r"^([^#\s]+) (\S+)$", client.call("GET", "/metrics").text, re.MULTILINE)
        samples.append({"hours": (time.monotonic() - start) / 3600} | {name: float(value) for name, value in pairs})
        if step % (SAMPLES // 10) == 0:
            output.progress(", ".join(f"{name} {samples[-1][key] / unit:.0f}" for key, (name, unit) in GAUGES.items()))
    return samples


def trends(samples: list[Json]) -> Iterator[Trend]:
    hours, warm = [sample["hours"] for sample in samples], len(samples) // 4
    for key, (name, unit) in GAUGES.items():
        values = np.array([sample[key] for sample in samples]) / unit
        quarters = [float(np.median(part)) for part in np.array_split(values, 4)]
        yield Trend(name, quarters, float(values.max()), float(np.polyfit(hours[warm:], values[warm:], 1)[0]))


@dataclass(frozen=True)
class Soak:
    answers: Counter[tuple[str, str]]  # By role and outcome.
    trends: list[Trend]
    probe_ms: dict[str, float]
    busy_share: float  # Of the samples, those with a job running.

    def count(self, *prefixes: str) -> int:
        return sum(count for (_, outcome), count in self.answers.items() if outcome.startswith(prefixes))


def soak(clients: int, seconds: float) -> Soak:
    with (
        local_service() as client,
        ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as prober,
        ThreadPoolExecutor(clients) as threads,
    ):
        stock = crowd.Stock.upload(client)
        prober.submit(probe_ms, client.url, 0).result()  # So that its imports are done before the clock starts.
        probes = prober.submit(probe_ms, client.url, seconds)
        with crowd.gathered(threads, client.url, stock, clients) as answers:
            samples = watch(client, seconds)
        shares = {"median": 50, "p99": 99, "max": 100}
        times = {name: float(np.percentile(probes.result(), share)) for name, share in shares.items()}
    busy = np.mean([sample['quantd_jobs{state="running"}'] > 0 for sample in samples])
    return Soak(answers, list(trends(samples)), times, float(busy))


@contextlib.contextmanager
def running_job(client: Client, order: Json) -> Iterator[None]:
    """It computes from the start of the block to the end."""
    path = client.call("POST", "/quantize", json=order).headers["Location"]
    while (job := client.call("GET", path).json())["stage"] in (None, "load", "prepare", "plan") and not job["error"]:
        time.sleep(0.05)
    yield
    if (job := client.call("GET", path).json())["state"] != "running":
        sys.exit(f"the job did not last as long as the timing: {job['state']}, {job['error']}")
    client.call("POST", f"{path}/cancel")


def lone_client(rounds: int, seconds: float) -> dict[str, float]:
    """The median milliseconds, over turns that alternate."""
    times: dict[str, list[float]] = {"idle": [], "with_job": []}
    with local_service() as client, contextlib.closing(Connection(client)) as connection:
        stock = crowd.Stock.upload(client)
        request = request_bytes(stock.model, crowd.feed(1), "lone")
        order = {"model": stock.model, "calibration": crowd.upload_samples(client, 8192), "config": crowd.INT8}
        for _ in range(rounds):
            time.sleep(race.SETTLE_SECONDS)
            times["idle"].append(turns.median_ms(lambda: connection.ask(request), seconds))
            with running_job(client, order):
                times["with_job"].append(turns.median_ms(lambda: connection.ask(request), seconds))
    return {name: float(np.median(values)) for name, values in times.items()}


def report_soak(result: Soak, options: argparse.Namespace) -> dict[str, bool]:
    """Gives each target, and whether it is met."""
    output.table(
        f"{options.clients} clients for {options.minutes:g} minutes, with a job running {result.busy_share:.0%} of it",
        ["Client", "Outcome", "Count"],
        ([role, outcome, str(count)] for (role, outcome), count in sorted(result.answers.items())),
    )
    output.table(
        "The service's process: the median of each quarter of the run",
        ["", "First", "Second", "Third", "Last", "Peak", "Trend, an hour"],
        ([t.name, *(f"{value:.1f}" for value in [*t.quarters, t.peak]), f"{t.per_hour:+.1f}"] for t in result.trends),
    )
    output.table(
        "/healthz, in milliseconds", ["", *result.probe_ms], [["Time", *map("{:.2f}".format, result.probe_ms.values())]]
    )
    return {
        "no 5xx": result.count("5") == 0,
        "no refusal, broken connection, wrong answer or failed job": result.count("4", crowd.FAULT) == 0,
        f"/healthz within {MOST_PROBE_MS} ms at the 99th percentile": result.probe_ms["p99"] <= MOST_PROBE_MS,
    } | {f"{trend.name}: at most {MOST_GROWTH:.0%} of growth once warm": trend.is_flat for trend in result.trends}


def report_lone(ms: dict[str, float]) -> dict[str, bool]:
    ratio = ms["with_job"] / ms["idle"]
    output.table(
        "A lone client's median, in milliseconds",
        ["", "Idle", "With a job", "Ratio"],
        [["Time", f"{ms['idle']:.2f}", f"{ms['with_job']:.2f}", f"**{ratio:.2f}x**"]],
    )
    return {f"a job slows a lone client by at most {MOST_SLOWDOWN}x": ratio <= MOST_SLOWDOWN}


def main() -> None:
    parser = argparse.ArgumentParser(prog="bench/run soak", description=__doc__)
    parser.add_argument("--minutes", type=float, default=15, help="of the soak (default: %(default)s)")
    parser.add_argument("--clients", type=int, default=64, help="default: %(default)s")
    parser.add_argument("--parts", nargs="+", choices=["soak", "lone"], default=["soak", "lone"])
    race.add_turns(parser, seconds=1)
    output.add_options(parser)
    options = parser.parse_args()

    results: Json = {}
    targets: dict[str, bool] = {}
    if "soak" in options.parts:
        result = soak(options.clients, 60 * options.minutes)
        targets |= report_soak(result, options)
        results["answers"] = {" ".join(key): count for key, count in result.answers.items()}
        results |= {"trends": [asdict(trend) for trend in result.trends], "healthz_ms": result.probe_ms}
    if "lone" in options.parts:
        results["lone_ms"] = lone_client(options.rounds, options.seconds)
        targets |= report_lone(results["lone_ms"])
    output.notes(f"{'Met' if is_met else '**Missed**'}: {target}" for target, is_met in targets.items())
    output.finish(results | {"targets": targets}, race.quantd_isa(), options.json)
    sys.exit(not all(targets.values()))


if __name__ == "__main__":
    main()
