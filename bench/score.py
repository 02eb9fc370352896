"""Judges a model's outputs on a case: its task score against the labels, and its error against the source."""

from dataclasses import dataclass

import numpy as np

from examples.client import Array

MAX_SQNR_DB = 200.0


@dataclass(frozen=True)
class Score:
    task: float  # Top-1 accuracy or Spearman's correlation, in points of 100.
    sqnr_db: float
    kl: float | None  # For class scores.


def sqnr_db(got: list[Array], want: list[Array]) -> float:
    signal = sum(np.square(each, dtype=np.float64).sum() for each in want)
    noise = sum(np.square(a - b, dtype=np.float64).sum() for a, b in zip(got, want, strict=True))
    return MAX_SQNR_DB if noise == 0 else float(np.minimum(10 * np.log10(signal / noise), MAX_SQNR_DB))


def log_softmax(logits: Array) -> Array:
    shifted = logits.astype(np.float64) - logits.max(axis=-1, keepdims=True)
    return np.asarray(shifted - np.log(np.exp(shifted).sum(axis=-1, keepdims=True)))


def ranks(values: Array) -> Array:
    """Equal values share the mean of their ranks."""
    _, group, sizes = np.unique(values, return_inverse=True, return_counts=True)
    return np.asarray((np.cumsum(sizes) - (sizes - 1) / 2)[group])


def classification(got: list[Array], want: list[Array], labels: Array) -> Score:
    """Each item is a sample's class scores."""
    log_got, log_want = log_softmax(np.concatenate(got)), log_softmax(np.concatenate(want))
    kl = (np.exp(log_want) * (log_want - log_got)).sum(axis=-1).mean()
    return Score(float(100 * np.mean(log_got.argmax(axis=-1) == labels)), sqnr_db(got, want), float(kl))


def similarity(got: list[Array], want: list[Array], labels: Array) -> Score:
    """Each item is a sentence's token vectors, without padding. Items 2i and 2i+1 are a pair."""
    vectors = np.stack([tokens.mean(axis=0) for tokens in got])
    vectors /= np.linalg.norm(vectors, axis=-1, keepdims=True)
    cosines = (vectors[0::2] * vectors[1::2]).sum(axis=-1)
    return Score(float(100 * np.corrcoef(ranks(cosines), ranks(labels[0::2]))[0, 1]), sqnr_db(got, want), None)


METRICS = {"accuracy": classification, "spearman": similarity}
