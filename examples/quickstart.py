"""Quantizes a sentence encoder through the service, prints what that gained and cost, and runs the result."""

import argparse
import contextlib
import signal
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np

from examples import encoders, sentences
from examples.client import Array, Client, Json, ServiceError, local_service

NAME = "encoder-int8"
QUERY = "How do I reset my password?"
CANDIDATES = [
    "The soup needs a little more salt.",
    "I forgot my password and cannot log in.",
    "A dog is chasing a ball in the park.",
    "Steps to recover access to an account",
    "The bank raised interest rates again.",
]


def get_encoder(texts: list[str], folder: Path) -> encoders.Encoder:
    print(f"Fetching {encoders.MINILM} from Hugging Face", flush=True)
    try:
        return encoders.minilm()
    except Exception as error:  # The hub's client raises its HTTP library's errors as well as its own.
        print(f"The hub is out of reach ({type(error).__name__}), so a small generated model stands in")
        return encoders.generated(texts, folder)


def stage_printer() -> Callable[[Json], None]:
    seen = set()

    def watch(job: Json) -> None:
        stage = job["stage"] or job["state"]
        if stage not in seen:
            seen.add(stage)
            print(f"  {job['progress']:4.0%} {stage}", flush=True)

    return watch


def print_report(report: Json) -> None:
    source_mb, result_mb = report["size"]["source_bytes"] / 1e6, report["size"]["result_bytes"] / 1e6
    source_ms, result_ms = report["latency_ms"]["source"], report["latency_ms"]["result"]
    fidelity = report["fidelity"]
    print(f"\nSize      {source_mb:.1f} MB -> {result_mb:.1f} MB ({result_mb / source_mb:.0%})")
    print(f"Speed     {source_ms:.2f} ms -> {result_ms:.2f} ms ({source_ms / result_ms:.1f}x)")
    for name, figures in fidelity["outputs"].items():
        print(
            f"Fidelity  {figures['sqnr_db']:.1f} dB SQNR and cosine {figures['cosine']:.4f}",
            f"for {name}, on {fidelity['samples']} {'held-out ' if fidelity['held_out'] else ''}samples",
        )
    for warning in report["warnings"]:
        print(f"Warning   {warning}")


def similarities(client: Client, model: str, encoder: encoders.Encoder) -> Array:
    """The cosine of each candidate with the query. A sentence's vector is the mean of its tokens' vectors."""
    tokens = encoder.tokenize([QUERY, *CANDIDATES])
    vectors = (client.infer(model, encoder.feed(tokens))[0] * tokens["attention_mask"][..., None]).sum(axis=1)
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    cosines: Array = vectors[1:] @ vectors[0]
    return cosines


def print_similarities(client: Client, encoder: encoders.Encoder) -> None:
    source = similarities(client, client.upload_model(encoder.model), encoder)
    result = similarities(client, NAME, encoder)
    print(f'\nPOST /v2/models/{NAME}/infer: similarity to "{QUERY}"\n\n   int8   float')
    for index in np.argsort(-result):
        print(f" {result[index]:6.3f}  {source[index]:6.3f}  {CANDIDATES[index]}")


def demonstrate(client: Client, folder: Path) -> None:
    texts = sentences.compose(160)
    encoder = get_encoder([*texts, QUERY, *CANDIDATES], folder)
    calibration = folder / "calibration.npz"
    np.savez(calibration, allow_pickle=False, **encoder.feed(encoder.tokenize(texts)))

    print(f"\nPOST /quantize: {encoder.title} to int8, with {len(texts)} sample texts", flush=True)
    job = client.quantize(encoder.model, calibration, {"precision": "int8", "name": NAME}, stage_printer())
    print_report(client.call("GET", f"/jobs/{job['id']}/report").json())
    print_similarities(client, encoder)


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/quickstart", description=__doc__)
    parser.add_argument("--url", help="use the service there, instead of starting one")
    parser.add_argument("--token-file", type=Path, help="holds that service's token")
    options = parser.parse_args()
    token = options.token_file.read_text().split()[0] if options.token_file else None
    service = contextlib.nullcontext(Client(options.url, token)) if options.url else local_service()

    signal.signal(signal.SIGTERM, lambda *_: sys.exit("quickstart: stopped"))  # Unwinds, so the service stops too.
    try:
        with service as client, tempfile.TemporaryDirectory() as folder:
            print(f"The service is at {client.url}")
            demonstrate(client, Path(folder))
    except (ServiceError, OSError) as error:
        sys.exit(f"quickstart: {error}")


if __name__ == "__main__":
    main()
